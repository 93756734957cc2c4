"""From one point to an outline: look, re-centre and re-scale until the nodule fits the view, then look closely."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage

from cad_core.measurement.density import SOLID_HU
from cad_core.measurement.network import VIEW_VOXELS, OutlineNetwork, as_batch, view_spacing
from cad_core.outline import Outline
from cad_core.resampling import resample, windowed
from cad_core.scan import Array, Grid, Scan

FIRST_EXTENTS_MM = (19.0, 30.0, 48.0, 75.0)
"""The sizes that a first view may suit. It takes the smallest that reaches out of the tissue around the point."""
MIN_LUNG_SHARE = 0.35
MAX_EXTENT_MM = 100.0
MAX_LOOKS = 6
REACH_MM = 3.0
"""Where the network sees no nodule, the outline is its likeliest spot within this distance of the point."""
MIRRORS = ((), (1, 2), (0, 1), (0, 2))
"""The axes to flip for the last look, whose answers are averaged."""


def outline_at(network: OutlineNetwork, scan: Scan, point_mm: ArrayLike, diameter_mm: float | None = None) -> Outline:
    """The nodule at or near a point, as one piece on an upright grid. It is never empty."""
    point = np.asarray(point_mm, float)
    view = _fitting_view(network, scan, point, diameter_mm)
    logits = _logits(network, scan, view, MIRRORS)
    near = ndimage.binary_dilation(_piece(logits, view, point), np.ones((3, 3, 3)))
    fine = Grid.enclosing(view.to_mm(np.argwhere(near)), min(view.spacing[0] / 2, 1.0))
    fine_logits = resample(np.where(near, logits, logits.clip(None, -1)), view, fine, outside=-10)
    return Outline.of(_piece(fine_logits, fine, point), fine)


def _fitting_view(network: OutlineNetwork, scan: Scan, point: Array, diameter_mm: float | None) -> Grid:
    view = _view(point, max(_first_extent(scan, point), diameter_mm or 0))
    for _ in range(MAX_LOOKS):
        voxels = np.argwhere(_piece(_logits(network, scan, view), view, point))
        center, extent = view.to_mm(voxels.mean(0)), (np.ptp(voxels, axis=0).max() + 1) * view.spacing[0]
        last, view = view, _view(center, extent)
        moved = np.linalg.norm(center - last.corners_mm.mean(0)) / view.spacing[0]
        if moved < 2 and 0.5 < view.spacing[0] / last.spacing[0] < 1.1:
            break
    return view


def _first_extent(scan: Scan, point: Array) -> float:
    """A view from within a mass shows no edge to go by, so look wider until there is lung."""
    for extent in FIRST_EXTENTS_MM:
        if np.mean(windowed(scan, Grid.cube(point, 8, extent / 8)) < SOLID_HU) >= MIN_LUNG_SHARE:
            break
    return extent


def _view(center_mm: Array, extent_mm: float) -> Grid:
    return Grid.cube(center_mm, VIEW_VOXELS, view_spacing(min(extent_mm, MAX_EXTENT_MM)))


@torch.inference_mode()
def _logits(network: OutlineNetwork, scan: Scan, view: Grid, mirrors: tuple[tuple[int, ...], ...] = ((),)) -> Array:
    hu = windowed(scan, view)
    answers = network(as_batch([np.flip(hu, axes) for axes in mirrors])).cpu().numpy()
    return np.mean([np.flip(answer, axes) for answer, axes in zip(answers, mirrors, strict=True)], axis=0)


def _piece(logits: Array, grid: Grid, point: Array) -> Array:
    """The connected piece of positive voxels that has the most of itself near the point."""
    inside = logits > 0
    if not inside.any():
        distances = np.linalg.norm(grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - point, axis=-1)
        within = distances <= distances.min() + REACH_MM
        inside = within & (logits >= logits[within].max() - 1)
    pieces, _ = ndimage.label(inside)
    distances = np.linalg.norm(grid.to_mm(np.argwhere(inside)) - point, axis=1)
    return np.asarray(pieces == np.bincount(pieces[inside], (1 + distances / REACH_MM) ** -4).argmax())
