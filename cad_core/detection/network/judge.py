"""The second network: takes a close look at one proposal and says how much like a nodule it is."""

import numpy as np
import torch
from torch import nn

from cad_core.detection.network.patches import brightness, lattice, sample
from cad_core.networks import device, layer
from cad_core.scan import Array, Scan

_STEPS = np.arange(28) - 13.5
PATCH = lattice(0.75 * _STEPS + 0.0022 * _STEPS**3)
"""31 mm wide, with voxels of 0.75 mm in the middle and 2 mm at the rim: detail and context at a small cost."""
FITTING_MM = 12.0
"""The patch grows in proportion for anything larger."""
DETAIL_MM = 0.8
OFFSET_MM = 3.0
"""The unit of predicted offsets, in an unzoomed patch."""

OUTLINED, AGREED, SIZE, TEXTURE, OFFSET = 0, 1, 2, 3, slice(4, 7)
"""The answers: logits that any reader would outline it and that all would, its size, solidity and true centre."""


class Judge(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(layer(1, 16, kernel=4, stride=2), layer(16, 16), layer(16, 48, kernel=3, stride=2))
        self.zoom = nn.Linear(1, 48, bias=False)
        self.near = nn.Sequential(layer(48, 48), layer(48, 48))
        self.down = layer(48, 96, kernel=3, stride=2)
        self.far = layer(96, 96)
        self.head = nn.Sequential(layer(96, 64, kernel=2, stride=2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(512, 7))

    def forward(self, hu: torch.Tensor, zoom: torch.Tensor) -> torch.Tensor:
        features = self.stem(brightness(hu)[:, None]) + self.zoom(zoom.log()[:, None])[..., None, None, None]
        features = self.down(features + self.near(features))
        return self.head(features + self.far(features))


def zoom_for(diameter_mm: Array | float) -> Array:
    return np.asarray(np.maximum(1.0, diameter_mm / FITTING_MM))


def view_axes(number: int) -> Array:
    """An endless series of turns about the body's axis and flips, each well apart from those before it."""
    cos, sin = np.cos(angle := number * np.pi * (3 - np.sqrt(5))), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * [(-1) ** (number // 2), 1, (-1) ** number]


@torch.inference_mode()
def look(network: Judge, scan: Scan, places: Array, view: int) -> Array:
    """For rows of x, y, z and diameter: the same four, corrected, and then the logits `OUTLINED` and `AGREED`."""
    if not len(places):
        return np.empty((0, 6))
    zooms, axes = zoom_for(places[:, 3]), view_axes(view)
    patches = [
        sample(scan, center, axes * zoom, PATCH, DETAIL_MM * zoom, mirrored=True)
        for center, zoom in zip(places[:, :3], zooms, strict=True)
    ]
    batches = zip(torch.stack(patches).split(32), torch.from_numpy(zooms).float().split(32), strict=True)
    answers = torch.cat([network(hu.to(device()), zoom.to(device())) for hu, zoom in batches]).cpu().numpy()
    centers = places[:, :3] + answers[:, OFFSET] @ axes.T * OFFSET_MM * zooms[:, None]
    diameters = (np.exp(answers[:, SIZE]) * FITTING_MM * zooms).clip(2, 100)
    return np.column_stack([centers, diameters, answers[:, [OUTLINED, AGREED]]])
