"""Putting an image into another transfer syntax."""

import subprocess

from pydicom.encaps import encapsulate

DCMTK = {
    "implicit": ("dcmconv", "+ti"),
    "big-endian": ("dcmconv", "+tb"),
    "deflated": ("dcmconv", "+td"),
    "no file meta": ("dcmconv", "+ti", "-F"),
    "RLE": ("dcmcrle",),
    "JPEG Lossless SV1": ("dcmcjpeg", "+e1"),
    "JPEG Lossless, fragments": ("dcmcjpeg", "+el", "+fs", "1"),
    "JPEG-LS": ("dcmcjpls",),
}


def convert(program, how, path):
    name, *options = DCMTK[how]
    subprocess.run([program(name), *options, path, path.with_suffix(".new")], check=True)
    path.with_suffix(".new").replace(path)


def compress(image, syntax, frame):
    image.file_meta.TransferSyntaxUID = syntax
    image.add_new("PixelData", "OB", encapsulate([bytes(frame)]))
