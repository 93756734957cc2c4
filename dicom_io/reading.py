"""From DICOM files to a `Scan`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from cad_core.errors import Declined, InputError
from cad_core.scan import AIR_HU, Array, Scan
from dicom_io.attributes import read_dataset
from dicom_io.folders import files_in, readable_headers
from dicom_io.pixels import hounsfield, stored_values
from dicom_io.selection import DEFAULT_PROFILE, Choice, Profile, choose_series, eligible_stack, expiratory
from dicom_io.slices import Slice
from dicom_io.stack import MIN_SLICES, Stack

THREADS = min(os.cpu_count() or 1, 8)
AIRY_HU = (-1100, -500)
MIN_AIRY_SHARE = 0.002


@dataclass(frozen=True, eq=False)
class Source:
    """A scan, and the images it came from, which results refer to. It needs no file any more."""

    scan: Scan
    stack: Stack
    datasets: dict[Slice, Dataset]
    """The object, without pixel data, of each slice that could be decoded; from the feet up."""


def read_folder(path: Path, profile: Profile = DEFAULT_PROFILE) -> Source:
    """The best series of the one study in a folder, a zip or a multi-frame file."""
    with open_study(path, profile) as choice:
        return decode(choice.best)


@contextmanager
def open_study(path: Path, profile: Profile = DEFAULT_PROFILE) -> Iterator[Choice]:
    """The ranked series at `path`, which can be decoded while the block lasts."""
    with files_in(path) as files:
        headers = readable_headers(files)
        if not headers:
            raise InputError(f"{path} holds no readable DICOM files.")
        choice = choose_series(headers, profile)
        if len({(stack.header.patient_id, stack.header.study_uid) for stack in choice.stacks}) > 1:
            raise InputError(f"{path} holds CT of more than one study or patient; give one study at a time.")
        yield choice


def read_stack(paths: Iterable[Path], profile: Profile = DEFAULT_PROFILE) -> Source:
    """The volume in the files of one series, given in any order."""
    return decode(eligible_stack(readable_headers(paths), profile))


def decode(stack: Stack) -> Source:
    """Decode each slice into its true place, and interpolate wherever there is none."""
    hu = np.empty(stack.grid.shape if stack.even else (len(stack.slices), *stack.grid.shape[1:]), np.int16)
    slots = stack.places.astype(int) if stack.even else np.arange(len(stack.slices))
    datasets = _decode_into({item: hu[slot] for item, slot in zip(stack.slices, slots, strict=True)})
    read = np.array([item in datasets for item in stack.slices])
    places, slots = stack.places[read], slots[read]
    volume = hu if stack.even else np.empty(stack.grid.shape, np.int16)
    # Nothing is extrapolated: unreadable slices at either end shorten the scan.
    start, stop = int(np.ceil(places[0] - 1e-6)), int(places[-1] + 1e-6) + 1
    lost = np.diff(np.concatenate([[0], np.cumsum(stack.absent + 1)])[read]) > 1
    missing = []
    for index in sorted(set(range(start, stop)) - set(slots.tolist() if stack.even else ())):
        below = int(np.clip(np.searchsorted(places, index, "right") - 1, 0, len(places) - 2))
        weight = np.float32((index - places[below]) / (places[below + 1] - places[below]))
        volume[index] = np.rint(hu[slots[below]] * (1 - weight) + hu[slots[below + 1]] * weight)
        if lost[below] and 1e-3 < weight < 1 - 1e-3:
            missing.append(index - start)
    grid = stack.grid[slice(start, stop), slice(None), slice(None)]
    warnings = _warnings(stack, [item for item in stack.slices if item not in datasets])
    scan = Scan(volume[start:stop], grid.affine, stack.series_uid, stack.thickness_mm, tuple(missing), warnings)
    return Source(scan, stack, datasets)


def _decode_into(planes: dict[Slice, Array]) -> dict[Slice, Dataset]:
    """Fill each slice's plane with HU, and return the datasets of those that could be read."""
    files = defaultdict(list)
    for item in planes:
        files[item.header.path].append(item)
    datasets: dict[Slice, Dataset] = {}
    airy = []

    def decode_frame(item: Slice, dataset: Dataset) -> None:
        try:
            hu = hounsfield(stored_values(dataset, item.frame), dataset, item.frame).reshape(planes[item].shape)
        except MemoryError:
            raise
        except Exception:  # each codec has errors of its own; the slice is named in a warning
            return
        airy.append(np.mean((hu[::4, ::4] > AIRY_HU[0]) & (hu[::4, ::4] < AIRY_HU[1])))
        planes[item][:] = np.rint(hu.clip(AIR_HU, np.iinfo(np.int16).max, out=hu), out=hu)
        datasets[item] = dataset

    def decode_file(path: Path) -> None:
        try:
            dataset = read_dataset(path, pixels=True)
        except InputError:
            return
        for item in files[path]:
            decode_frame(item, dataset)
        dataset.pop("PixelData", None)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(decode_file, files))
    if len(datasets) < max(MIN_SLICES, len(planes) / 2):
        raise Declined(f"The pixel data of {len(planes) - len(datasets)} of {len(planes)} slices cannot be decoded.")
    if np.mean(airy) < MIN_AIRY_SHARE:
        raise Declined("No air or lung shows in the images, so the pixel values do not seem to be Hounsfield units.")
    return {item: datasets[item] for item in planes if item in datasets}


def _warnings(stack: Stack, unreadable: list[Slice]) -> tuple[str, ...]:
    warnings = list(stack.notes)
    if absent := int(stack.absent.sum()):
        warnings.append(f"{absent} missing {'slice was' if absent == 1 else 'slices were'} interpolated.")
    if unreadable:
        names = ", ".join(
            [item.name for item in unreadable[:5]] + [f"{len(unreadable) - 5} more"] * (len(unreadable) > 5)
        )
        warnings.append(f"Pixel data that could not be decoded counts as missing: {names}.")
    if not stack.even:
        steps = np.diff(stack.heights)[stack.absent == 0]
        warnings.append(f"The slice spacing varies from {steps.min():.2g} to {steps.max():.2g} mm and was evened out.")
    if any(item.header.lossy for item in stack.slices):
        warnings.append("The images have been through lossy compression, which can change measurements.")
    if expiratory(stack):
        warnings.append("The series was taken in expiration, which can hide nodules and change their size.")
    if stack.header.age_years is None:
        warnings.append("The patient's age is unknown; the analysis is meant for adults.")
    return tuple(warnings)
