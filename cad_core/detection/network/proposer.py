"""The first network: sweeps the lungs at two scales and proposes places for a closer look."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from cad_core.anatomy.lungs import Lungs
from cad_core.detection.merging import distinct
from cad_core.detection.network.patches import brightness, pooled
from cad_core.networks import device, layer
from cad_core.resampling import windowed
from cad_core.scan import AIR_HU, Array, Grid, Scan

FINE_MM, COARSE_MM = 1.0, 3.0
CELL = 4
"""The network answers once for each cube of this many voxels a side."""
TYPICAL_DIAMETER = 8.0
"""In voxels. Sizes are predicted as the logarithm of their ratio to this."""
LOWEST_LOGIT = -4.0
LUNG_MARGIN_MM = 5.0
SLAB, HALO = 384, 24
"""Long scans are swept in slabs of this many slices, so that memory stays bounded."""
CELLS_PER_PROPOSAL = 12


class Proposer(nn.Module):
    """For each cell: a logit, the (x, y, z) offset to the nodule's centre in cells, and its size."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(layer(1, 16, kernel=4, stride=2), layer(16, 32, kernel=3, stride=2))
        self.scale = nn.Embedding(2, 32)
        self.near = nn.Sequential(layer(32, 32), layer(32, 32))
        self.far = nn.Sequential(layer(32, 64, kernel=2, stride=2), layer(64, 64), layer(64, 32, kernel=1))
        self.joined = layer(32, 32)
        self.head = nn.Conv3d(32, 5, 1)
        nn.init.zeros_(self.scale.weight)
        self.head.bias.data.copy_(torch.tensor([LOWEST_LOGIT - 1, 0, 0, 0, 0]))  # type: ignore[union-attr]

    def forward(self, hu: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        """`hu` is (batch, slice, row, column), each side a multiple of 8; `coarse` is 0 or 1 for each item."""
        features = self.stem(brightness(hu)[:, None]) + self.scale(coarse)[..., None, None, None]
        features = features + self.near(features)
        features = features + functional.interpolate(self.far(features), scale_factor=2)
        return self.head(features + self.joined(features))


def cell_centers(indices: Array) -> Array:
    """The voxel at the middle of what each cell sees."""
    return indices * CELL + 0.5


def propose(network: Proposer, scan: Scan, lungs: Lungs | None, limit: int, floor: float = LOWEST_LOGIT) -> Array:
    """Up to `limit` rows of x, y, z, diameter and logit, strongest first. Without `lungs`, the whole scan is swept."""
    found = np.concatenate(list(_sweep(network, scan, lungs, floor)))
    if lungs:
        # A mass in the chest wall or the hilum has its centre further from the air than a small nodule has.
        found = found[lungs.outside_mm(found[:, :3]) <= np.maximum(LUNG_MARGIN_MM, found[:, 3] / 2)]
    else:
        found = found[scan.grid.contains(found[:, :3])]
    found = found[np.argsort(-found[:, 4], kind="stable")[: limit * CELLS_PER_PROPOSAL]]
    return found[distinct(found[:, :3], found[:, 4], np.maximum(3.0, found[:, 3] / 2), nested=False)[:limit]]


def _sweep(network: Proposer, scan: Scan, lungs: Lungs | None, floor: float) -> Iterator[Array]:
    if lungs:
        inside = np.argwhere(lungs.labels)
        region = Grid.enclosing(lungs.grid.to_mm([inside.min(0), inside.max(0)]), FINE_MM, margin_mm=10)
    else:
        region = Grid.enclosing(scan.grid.corners_mm, FINE_MM)
    for first in range(0, region.shape[0], SLAB):
        grid = region[max(first - HALO, 0) : first + SLAB + HALO, :, :]
        hu = torch.from_numpy(windowed(scan, grid))
        shrunk = pooled(hu, grid, COARSE_MM / FINE_MM)
        found = np.concatenate(
            [_cells(network, hu, grid, floor, coarse=False), _cells(network, *shrunk, floor, coarse=True)]
        )
        slices = region.to_index(found[:, :3])[:, 0].clip(0, region.shape[0] - 1)
        yield found[(slices > first - HALO / 4) & (slices < first + SLAB + HALO / 4)]


@torch.inference_mode()
def _cells(network: Proposer, hu: torch.Tensor, grid: Grid, floor: float, *, coarse: bool) -> Array:
    padding = [side for size in reversed(hu.shape) for side in (0, -size % (2 * CELL))]
    hu = functional.pad(hu, padding, value=AIR_HU)
    answers = network(hu[None].to(device()), torch.tensor([int(coarse)], device=device()))[0].cpu().numpy()
    cells = np.argwhere(answers[0] > floor)
    logit, *offset, size = answers[:, *cells.T]
    centers = grid.to_mm(cell_centers(cells) + CELL * np.transpose(offset[::-1]))
    diameters = np.exp(size) * TYPICAL_DIAMETER * grid.spacing[0]
    return np.column_stack([centers, diameters.clip(3, 100), logit])
