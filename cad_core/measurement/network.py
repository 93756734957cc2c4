"""The network that outlines whatever nodule lies at the middle of a small view of the scan.

It is not told the size of its voxels, so a mass in a coarse view is the same task as a nodule in a fine one.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from cad_core.networks import device, layer
from cad_core.scan import Array

VIEW_VOXELS = 32
NODULE_VOXELS = 19
"""How much of a view's side the nodule should span; the rest shows what it touches."""
FINEST_MM = 0.55


def view_spacing(extent_mm: float) -> float:
    """The voxel size at which a nodule of this extent is outlined best."""
    return max(FINEST_MM, extent_mm / NODULE_VOXELS)


def as_batch(views: Sequence[Array]) -> torch.Tensor:
    return torch.from_numpy(np.stack(views)).to(device())


class OutlineNetwork(nn.Module):
    """A 3D U-Net from views (batch, z, y, x) in windowed HU to one logit a voxel.

    Convolutions at full resolution would cost more than all the rest, so each voxel of the half-resolution level
    gives its eight children an offset and a slope, and a child's logit is linear in its own HU.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down1 = nn.Sequential(layer(12, 16), layer(16, 16))
        self.down2 = nn.Sequential(layer(16, 32, stride=2), layer(32, 32))
        self.down3 = nn.Sequential(layer(32, 64, stride=2), layer(64, 64))
        self.lift3, self.up2 = layer(64, 32, kernel=1), layer(32, 32)
        self.lift2, self.up1 = layer(32, 16, kernel=1), layer(16, 16)
        self.head = nn.Conv3d(16, 16, 1)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        count, half = len(views), VIEW_VOXELS // 2
        scaled = (views + 500) / 400
        children = scaled.reshape(count, half, 2, half, 2, half, 2).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
        axis = torch.linspace(-1, 1, half, device=views.device)
        radius = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), -1).norm(dim=-1, keepdim=True)
        hints = (2 - 3 * radius, _slicing(views)[:, :, None, None])
        inputs = torch.cat([children, *(hint.expand(count, half, half, half, -1) for hint in hints)], -1)

        level1 = self.down1(inputs.movedim(-1, 1))
        level2 = self.down2(level1)
        level2 = self.up2(level2 + functional.interpolate(self.lift3(self.down3(level2)), scale_factor=2))
        level1 = self.up1(level1 + functional.interpolate(self.lift2(level2), scale_factor=2))

        offset, slope = self.head(level1).movedim(1, -1).chunk(2, -1)
        logits = 2 * (offset + slope * children) - 2
        return logits.reshape(count, half, half, half, 2, 2, 2).permute(0, 1, 4, 2, 5, 3, 6).reshape(views.shape)


def _slicing(views: torch.Tensor) -> torch.Tensor:
    """(batch, pair of planes, 3): how near each plane lies to an acquired slice, and how thick the slices are.

    Readers draw whole slices. Interpolation is straight between slices, so the image bends along z only at them.
    """
    along_z = views[:, :, ::2, ::2].diff(2, 1).abs().log1p().mean((2, 3))
    along_x = views[:, ::2, ::2].diff(2, 3).abs().log1p().mean((1, 2, 3))
    bends = along_z - functional.avg_pool1d(along_z, 5, 1, 2, count_include_pad=False)
    thickness = (along_x - along_z.mean(1))[:, None, None].expand(-1, VIEW_VOXELS // 2, 1)
    return torch.cat([3 * functional.pad(bends, (1, 1)).unflatten(1, (-1, 2)), thickness], -1)
