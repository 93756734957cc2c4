"""Cutting a crop from an atlas, with the shape of another patient."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from cad_core.anatomy.network import VOXEL_MM
from cad_core.anatomy.structures import UNLABELLED, Structure
from cad_core.scan import AIR_HU, Array
from cad_core.training.anatomy.atlas import ATLAS_MM, Atlas

Shape = tuple[int, int, int]

MIRRORED_SHARE = 0.15
"""Often enough for a right-sided arch to be known, and seldom enough for the usual side to count."""
_BULGES = {
    "aorta": ((16, 40), (1.0, 0.3, 0.2)),
    "vessel": ((10, 26), (1.0, 0.0, 0.0)),
    "heart": ((30, 55), (1.0, 0.0, 0.0)),
    "mediastinum": ((18, 40), (1.0, 0.0, 0.0)),
    "bone": ((7, 16), (0.0, 0.0, 0.0)),
    "abdomen": ((14, 55), (0.0, 0.0, 1.8)),
}
"""For each site: the range of a bulge's width in mm, and its usual way outwards, backwards and upwards."""
_MIRRORED_LABELS = torch.arange(256, dtype=torch.uint8)
_MIRRORED_LABELS[[Structure.RIGHT_LUNG, Structure.LEFT_LUNG]] = _MIRRORED_LABELS[
    [Structure.LEFT_LUNG, Structure.RIGHT_LUNG]
]


@dataclass(eq=False)
class Crop:
    """Upright voxels of `VOXEL_MM`. The functions that vary it change it in place."""

    hu: torch.Tensor
    labels: torch.Tensor
    site: Array
    """The (z, y, x) index near which the site lies that it was cut for."""


def warped_crop(atlas: Atlas, site: str, shape: Shape, random: np.random.Generator) -> Crop:
    """A crop that holds a random point of a site: turned, stretched and bent, and sometimes with that site enlarged."""
    point = random.choice(atlas.sites[site])
    mirrored = random.random() < MIRRORED_SHARE
    turn = Rotation.from_euler("ZXY", random.normal(0, (9, 5, 5)), degrees=True).as_matrix()
    axes = turn * np.exp(random.normal(0, 0.09) + random.normal(0, 0.07, 3)) * [-1 if mirrored else 1, 1, 1] * VOXEL_MM
    size = np.array(shape[::-1])
    # A wide crop stays on the chest.
    middle = np.linalg.solve(axes, atlas.sites.get("lung", point[None]).mean(0) - point) * (size > 60) * 0.7
    offset = (random.uniform(-0.22, 0.22, 3) * size + middle).clip(-0.4 * size, 0.4 * size)
    away = (_lattice(shape) + _tensor(offset)) @ _tensor(axes.T)
    bend = _tensor(random.normal(0, 5.0, (1, 3, *(side // 16 + 2 for side in shape))))
    away += functional.interpolate(bend, shape, mode="trilinear", align_corners=True)[0].movedim(0, -1)
    if site in _BULGES and random.random() < 0.55:
        _bulge(away, site, np.sign(point[0] - atlas.sites["lung"][:, 0].mean()), random)
    if "abdomen" in atlas.sites and random.random() < (0.5 if site == "abdomen" else 0.1):
        _breathe(away, np.quantile(atlas.sites["abdomen"][:, 2], 0.85) - point[2], random)

    first, last = atlas.grid.corners_mm[[0, -1]]
    where = away.add_(_tensor(point - (first + last) / 2)).mul_(_tensor(2 / (last - first)))
    unscanned = where[..., 2].abs() > 1 + 2 * ATLAS_MM / (last - first)[2]
    where[..., 2].clamp_(-1, 1)
    hu = functional.grid_sample(atlas.density[None, None], where[None], align_corners=True)[0, 0].add_(AIR_HU)
    limits = _tensor(np.subtract(atlas.grid.shape[::-1], 1))
    x, y, z = where.clamp_(-1, 1).add_(1).mul_(limits / 2).round_().long().unbind(-1)
    labels = atlas.labels[z, y, x].masked_fill_(unscanned, UNLABELLED)
    return Crop(hu, _MIRRORED_LABELS[labels.long()] if mirrored else labels, ((size - 1) / 2 - offset)[::-1])


def _bulge(away: torch.Tensor, site: str, side: float, random: np.random.Generator) -> None:
    """Widen what lies at the site and push it into the lung: an aneurysm, a tortuous aorta, an osteophyte, a hump."""
    widths, way = _BULGES[site]
    width = random.uniform(*widths)
    push = (np.multiply(way, (side, 1, 1)) + random.normal(0, 0.45, 3)) * random.uniform(0, 0.55) * width
    from_centre = away - _tensor(push)
    weight = from_centre.square().sum(-1, keepdim=True).mul_(-0.5 / width**2).exp_()
    away -= weight * from_centre.mul_(random.uniform(0, 0.45)).add_(_tensor(push))


def _breathe(away: torch.Tensor, dome_mm: float, random: np.random.Generator) -> None:
    """Move the diaphragm between slices, so that its domes are stepped or cut off."""
    phase = np.arange(len(away)) * VOXEL_MM / random.uniform(18, 70) + random.random()
    wave = np.sin(2 * np.pi * phase) if random.random() < 0.5 else np.sign(np.sin(2 * np.pi * phase))
    near = (away[..., 2] - dome_mm).div_(55).square_().neg_().exp_()
    away[..., 2] += near * _tensor(wave * random.uniform(4, 17))[:, None, None]


@cache
def _lattice(shape: Shape) -> torch.Tensor:
    """The (x, y, z) offset of each voxel from the middle."""
    axes = (torch.arange(side) - (side - 1) / 2 for side in shape)
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)


def _tensor(values: Array) -> torch.Tensor:
    return torch.tensor(np.array(values), dtype=torch.float32)
