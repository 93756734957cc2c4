"""The recurrent network, which reads patches of 20, 30 and 40 mm in turn and answers as LIDC's readers would."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import nn
from torch.nn import functional

from cad_core.networks import device
from cad_core.report.rating import Reasons
from cad_core.resampling import MODEL_WINDOW_HU, windowed
from cad_core.scan import AIR_HU, Array, Grid, Scan

ANSWERS = ("malignancy", *Reasons.model_fields)
"""The network's outputs, each the logit of a rating's place on its scale."""
PATCHES_MM = (20, 30, 40)
PIXELS = 32
LAYERS = (-0.1, 0.0, 0.1)
"""A patch is three parallel planes, at these shares of its side from the middle."""
BLOCK_MM = PATCHES_MM[-1]
BLOCK_VOXELS = 64
LARGEST_MM = 28.0
"""A mass of a greater diameter is shown shrunk to this one, or no patch would reach its margin."""

_ACROSS = (np.arange(PIXELS) + 0.5) / PIXELS - 0.5
_PLANES = np.stack(np.meshgrid(LAYERS, _ACROSS, _ACROSS, indexing="ij")[::-1], -1)
POINTS_MM = np.multiply.outer(PATCHES_MM, _PLANES).astype(np.float32)
"""(patch, layer, row, column, 3): where each pixel lies before a pose turns it."""


def block_around(scan: Scan, center_mm: ArrayLike, diameter_mm: float) -> Array:
    """The upright cube of windowed HU from which all of a nodule's patches are cut."""
    spacing = BLOCK_MM / BLOCK_VOXELS * max(1, diameter_mm / LARGEST_MM)
    return windowed(scan, Grid.cube(center_mm, BLOCK_VOXELS, spacing)).round().astype(np.int16)


def pose(degrees: float, *, axial: bool) -> Array:
    """Takes a patch's (column, row, layer) to (x, y, z): an axial or an upright plane, turned about the z axis."""
    return np.asarray(Rotation.from_euler("xz", (0 if axial else 90, degrees), degrees=True).as_matrix())


POSES = np.array(
    [pose(degrees, axial=True) * side for degrees, side in ((0, 1), (90, -1), (180, 1), (270, -1))]
    + [pose(degrees, axial=False) * side for degrees, side in ((0, 1), (45, -1), (90, 1), (135, -1))]
)
"""The views whose answers are averaged."""


def patches(block: Array, poses: Array, shift_mm: ArrayLike = 0) -> torch.Tensor:
    """(pose, patch, layer, row, column) in HU."""
    points = (POINTS_MM.reshape(-1, 3) @ poses.swapaxes(1, 2).astype(np.float32) + shift_mm) / (BLOCK_MM / 2)
    grid = torch.from_numpy(points).float().view(1, -1, PIXELS, PIXELS, 3)
    above_air = torch.from_numpy(np.subtract(block, AIR_HU, dtype=np.float32))[None, None]
    sampled = functional.grid_sample(above_air, grid, align_corners=False)
    return sampled.view(len(poses), *POINTS_MM.shape[:-1]) + AIR_HU


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class RecurrentNetwork(nn.Module):
    """One small encoder describes each patch, and a gated recurrent unit reads the descriptions from small to large."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            _layer(len(LAYERS) + 1, 16, 4, 2),
            _layer(16, 16),
            _layer(16, 32, 4, 2),
            _layer(32, 32),
            _layer(32, 48, 4, 2),
        )
        self.reader = nn.GRU(96, 48, batch_first=True)
        self.head = nn.Linear(48, len(ANSWERS))

    def forward(self, hu: torch.Tensor) -> torch.Tensor:
        """From (view, patch, layer, row, column) to (view, answer)."""
        planes = hu.flatten(0, 1)
        dense = planes[:, 1:2].relu() * (3 / MODEL_WINDOW_HU[1])  # Calcium, which the wide window hardly shows.
        inputs = torch.cat([(planes + 600) / 400, dense], 1).contiguous(memory_format=torch.channels_last)
        maps = self.encoder(inputs)
        described = torch.cat([maps[..., 1:3, 1:3].mean((2, 3)), maps.mean((2, 3))], 1)
        _, state = self.reader(described.unflatten(0, hu.shape[:2]))
        return self.head(state[0])


def ready(network: RecurrentNetwork) -> RecurrentNetwork:
    """The network on the best device, in the memory layout that is fastest there, set to predict."""
    return network.to(device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@torch.inference_mode()
def answers(networks: Sequence[RecurrentNetwork], block: Array) -> dict[str, float]:
    """The logit of each of `ANSWERS`, averaged over the networks and the views."""
    views = patches(block, POSES).to(device())
    return dict(zip(ANSWERS, torch.stack([network(views) for network in networks]).mean((0, 1)).tolist(), strict=True))
