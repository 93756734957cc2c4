"""Ways to save one chest. Each fills a folder, and returns its images as they were before any compression."""

import copy

import imagecodecs
import numpy as np
from pydicom import uid
from scipy.spatial.transform import Rotation

from cad_core.resampling import resample
from cad_core.scan import AIR_HU, Grid, Scan
from dicom_io.ct import ct_slices
from tests.dicom_io.encodings import DCMTK, compress, convert
from tests.dicom_io.series import changed, enhanced, shuffled, store
from tests.dicom_io.series import save as save_files
from tests.end_to_end.chest import CENTERS

UIDS = {"study_uid": "1.2.3", "series_uid": "1.2.3.4"}


def save(series, folder):
    save_files(shuffled(series), folder)
    return series


def slices(scan, box=np.s_[:, :, :], **attributes):
    return ct_slices(Scan(scan.hu[box], scan.grid[box].affine), **UIDS | attributes)


def copies(series, **attributes):
    return [changed([copy.deepcopy(image)], SOPInstanceUID=uid.generate_uid(), **attributes)[0] for image in series]


def slice_through(name, chest):
    return round(chest.grid.to_index(CENTERS[name])[0])


def rescanned(chest, axes, shape):
    """The chest on another grid around the origin, from its steps between slices, rows and columns."""
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(axes)
    affine[:3, 3] = affine[:3, :3] @ (np.subtract(1, shape) / 2)
    return Scan(np.rint(resample(chest.hu, chest.grid, Grid(shape, affine), outside=AIR_HU)).astype(np.int16), affine)


def misleading_headers_and_strays(chest, folder, program):
    series = slices(chest, SpacingBetweenSlices=-7, SliceThickness=3, GantryDetectorTilt=12)
    for image in series:
        image.InstanceNumber = len(series) + 1 - image.InstanceNumber
        image.ImagePositionPatient[2] = round(image.ImagePositionPatient[2], 1)
    localizer = copies(series[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], InstanceNumber=0)
    return save([*series, *localizer, *copies([series[slice_through("left lower", chest)]])], folder)


def acquisitions_that_meet_in_a_nodule(chest, folder, program):
    series, seam = changed(slices(chest), InstanceNumber=None), slice_through("right upper", chest)
    return save(series[: seam + 1] + copies(series[seam - 1 :], AcquisitionNumber=2), folder)


def a_second_pass_without_the_nodules(chest, folder, program):
    series = slices(chest, AcquisitionTime="120000")
    second = copies(series[25:50], AcquisitionNumber=2, AcquisitionTime="120100", PixelData=series[85].PixelData)
    return save(series + second, folder)


def signed_padded_and_rescaled_by_slice(chest, folder, program):
    series = slices(chest, PixelRepresentation=1, BitsStored=14, HighBit=13)
    for n, (image, hu) in enumerate(zip(series, chest.hu, strict=True)):
        values = np.where(hu == AIR_HU, -3024, hu) * 2 + 2 * n + 1
        store(image, values, RescaleSlope=0.5, RescaleIntercept=-n - 0.5)
    return save(series, folder)


def every_lossless_syntax(chest, folder, program):
    series, first = slices(chest), slice_through("right lower", chest) - 3
    paths = save_files(series, folder)
    for how, path in zip(DCMTK, paths[first:], strict=False):
        convert(program, how, path)
    image = copy.deepcopy(series[first - 1])
    compress(image, uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(image.pixel_array, codecformat="j2k"))
    image.save_as(paths[first - 1])
    return series


def one_multi_frame_object(chest, folder, program):
    return save(enhanced(shuffled(slices(chest))), folder)


def among_a_whole_study(chest, folder, program):
    coronal = Scan(chest.hu.swapaxes(0, 1), chest.affine[:, [1, 0, 2, 3]])
    return save(
        slices(chest, np.s_[::2, :, :], series_uid="1.2.3.1")
        + slices(coronal, np.s_[80:90, :, :], series_uid="1.2.3.2")
        + slices(chest, np.s_[::9, :, :], series_uid="1.2.3.3", description="Chest MIP")
        + slices(chest),
        folder,
    )


def feet_first(chest, folder, program):
    return save(slices(chest, np.s_[::-1, :, ::-1], PatientPosition="FFS"), folder)


def prone(chest, folder, program):
    return save(slices(chest, np.s_[:, ::-1, ::-1], PatientPosition="HFP"), folder)


def on_a_side(chest, folder, program):
    turned = Scan(chest.hu.swapaxes(1, 2), chest.affine[:, [0, 2, 1, 3]])
    return save(slices(turned, np.s_[:, ::-1, :], PatientPosition="HFDL"), folder)


def tilted_gantry_and_oblique_rows(chest, folder, program):
    plane = Rotation.from_euler("xz", (-15, 6), degrees=True).apply([(0, 1, 0), (1, 0, 0)])
    return save(slices(rescanned(chest, [(0, 0, 2), *plane], (112, 190, 244))), folder)


def a_wide_matrix_of_unequal_pixels(chest, folder, program):
    return save(slices(rescanned(chest, [(0, 0, 2.025), (0, 1.2, 0), (0.31, 0, 0)], (100, 154, 768))), folder)


def spacing_that_changes(chest, folder, program):
    upper = slices(rescanned(chest, [(0, 0, 3), (0, 1.0125, 0), (1.0125, 0, 0)], (67, 184, 240)), np.s_[34:, :, :])
    return save(changed(slices(chest)[:50] + copies(upper), InstanceNumber=None), folder)


def lossy_with_slices_lost_and_broken(chest, folder, program):
    series = slices(chest)
    paths = save_files(series, folder)
    for image, path in zip(copy.deepcopy(series), paths, strict=True):
        compress(image, uid.JPEGLSNearLossless, imagecodecs.jpegls_encode(image.pixel_array, level=5))
        image.save_as(path)
    paths[slice_through("left lower", chest)].unlink()
    broken = paths[slice_through("right upper", chest)]
    broken.write_bytes(broken.read_bytes()[:-100])
    return series
