"""A pydicom decoding plug-in on imagecodecs, which reads JPEG Lossless without GPL code and releases the GIL."""

from collections.abc import Callable

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from cad_core.scan import Array

PLUGIN = "nodulant"
END_MARKER = b"\xff\xd9"

JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SYNTAXES = (*JPEG, *JPEG_LS, *JPEG_2000, uid.RLELossless)


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    """Part of pydicom's plug-in interface."""
    return syntax in SYNTAXES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """One monochrome frame. pydicom then corrects its sign and unused bits."""
    if runner.samples_per_pixel != 1:
        raise ValueError("Only monochrome images are decoded.")
    syntax, size = runner.transfer_syntax, runner.bits_allocated // 8
    if syntax == uid.RLELossless:
        return bytes(imagecodecs.dicomrle_decode(encoded, f"<u{size}"))
    # Given a stream that breaks off, some codecs make up the rest.
    if END_MARKER not in encoded.rstrip(b"\0")[-16:]:
        raise ValueError("The compressed frame is truncated.")
    pixels = _codec(syntax)(encoded)
    if pixels.shape != (runner.rows, runner.columns):
        raise ValueError("The compressed frame's size differs from the header's.")
    return pixels.astype(f"<u{size}", copy=False).tobytes()


def _codec(syntax: str) -> Callable[[bytes], Array]:
    if syntax in JPEG:
        return imagecodecs.jpeg8_decode
    return imagecodecs.jpegls_decode if syntax in JPEG_LS else imagecodecs.jpeg2k_decode
