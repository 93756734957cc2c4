"""Training the outline network."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from scipy.special import expit
from torch.nn import functional

from cad_core.errors import InputError
from cad_core.measurement.network import VIEW_VOXELS, OutlineNetwork, as_batch, view_spacing
from cad_core.measurement.size import sphere_diameter
from cad_core.networks import placed, save_weights
from cad_core.resampling import MODEL_WINDOW_HU, resample, windowed
from cad_core.scan import Array, Grid, Scan
from cad_core.training.dataset import Case
from cad_core.training.loop import Progress, fit
from cad_core.training.outline_examples import Example, examples

BATCH = 8
READER_WEIGHTS = {1: 0.2, 2: 0.5}
"""How often doubtful nodules are drawn, against those of three readers or more."""
CORES_FROM = 2 / 3
"""From this share of the run onwards, one view in eight is a made-up part-solid nodule."""


@dataclass(frozen=True, eq=False)
class _Target:
    example: Example
    center_mm: Array
    extent_mm: float

    @classmethod
    def of(cls, example: Example) -> "_Target":
        grid = example.scan.grid
        points = grid.to_mm(np.argwhere(example.mask))
        return cls(example, points.mean(0), float(np.ptp(points, axis=0).max() + grid.spacing.min()))

    @property
    def subsolid(self) -> bool:
        return self.example.label.ratings.get("texture", 5) < 3.5

    @property
    def weight(self) -> float:
        """Large and subsolid nodules are rare and matter most, so they are drawn more often."""
        trust = READER_WEIGHTS.get(self.example.label.readers, 1.0)
        return trust * max(1, self.extent_mm / 12) ** 0.7 * (1.5 if self.subsolid else 1)


def train_outline(cases: Iterable[Case], out: Path, *, steps: int, seed: int, progress: Progress) -> int:
    """Fit the network, write its weights to `out`, and return how many nodules it learnt from."""
    targets = [_Target.of(example) for example in examples(cases) if not example.misplaced]
    if not targets:
        raise InputError("The data holds no outlined nodule to train on.")
    weights = np.array([target.weight for target in targets])
    hazy = [target for target in targets if target.subsolid and target.extent_mm > 9]
    torch.manual_seed(seed)
    network = placed(OutlineNetwork())

    def batch_loss(step: int, random: np.random.Generator) -> torch.Tensor:
        drawn = random.choice(len(targets), BATCH, p=weights / weights.sum())
        pairs = [_view(targets[index], random) for index in drawn]
        if hazy and step >= CORES_FROM * steps:
            pairs[0] = _with_core(*_view(hazy[random.integers(len(hazy))], random), random)
        views, masks = zip(*pairs, strict=True)
        return _loss(network(as_batch(list(views))), as_batch(list(masks)))

    checkpoint = out.with_suffix(".checkpoint")
    fit(network, batch_loss, steps=steps, checkpoint=checkpoint, rate=6e-3, seed=seed, progress=progress)
    save_weights(network, out)
    checkpoint.unlink()
    return len(targets)


def _loss(logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus each view's soft Dice loss, which makes small nodules count as much as large ones."""
    shares, axes = logits.sigmoid(), (1, 2, 3)
    dice = (2 * (shares * masks).sum(axes) + 1) / ((shares.square() + masks.square()).sum(axes) + 1)
    return 2 * functional.binary_cross_entropy_with_logits(logits, masks) + 1 - dice.mean()


def _view(target: _Target, random: np.random.Generator) -> tuple[Array, Array]:
    """A randomly placed and degraded view of a nodule, and the share of each voxel that is nodule."""
    example, grid = target.example, _view_grid(target, random)
    scan = example.scan
    if (example.case.thickness_mm or 0) <= 2 and random.random() < 0.2:
        scan = _thickened(scan, min(random.uniform(2, 5), target.extent_mm / 2), random)
    hu = (windowed(scan, grid) + 850) * random.uniform(0.92, 1.08) - 850 + random.normal(0, 20)
    if random.random() < 0.4:
        hu += random.standard_normal(hu.shape, np.float32) * random.uniform(0, 60)
    return hu.clip(*MODEL_WINDOW_HU), resample(example.mask, example.scan.grid, grid)


def _with_core(hu: Array, mask: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Put a solid core in a subsolid nodule. Real ones are so few that the network would outline the core alone."""
    radius = sphere_diameter(float(mask.sum())) / 2
    center = np.average(np.indices(mask.shape).reshape(3, -1), axis=1, weights=mask.ravel() + 1e-9)
    offsets = np.moveaxis(np.indices(mask.shape), 0, -1) - random.normal(center, radius / 6)
    distances = np.linalg.norm(offsets * random.lognormal(0, 0.15, 3), axis=-1)
    core = mask * expit((radius * random.uniform(0.25, 0.65) - distances) / random.uniform(0.3, 0.7))
    hu = hu + mask * random.uniform(0, 150)
    hu = hu + core * (random.uniform(-100, 80) - hu)
    return hu.clip(*MODEL_WINDOW_HU).astype(np.float32), mask


def _view_grid(target: _Target, random: np.random.Generator) -> Grid:
    """Most views are nearly right, as the last of a search is; the others are first looks, off in place and scale."""
    spacing = view_spacing(target.extent_mm)
    if random.random() < 0.65:
        spacing *= random.lognormal(0, 0.13)
        shift = random.normal(0, 0.8 * spacing, 3)
    else:
        spacing = max(0.3, spacing * np.exp(random.uniform(-1.2 if target.extent_mm > 14 else -0.3, 0.8)))
        shift = random.normal(0, max(1.4, 0.13 * target.extent_mm), 3)
    turn = Rotation.from_euler("z", random.uniform(0, 2 * np.pi)).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = turn[:, ::-1] * spacing * random.choice((-1, 1), 3) * random.lognormal(0, 0.06, 3)
    affine[:3, 3] = target.center_mm + shift - affine[:3, :3].sum(1) * (VIEW_VOXELS - 1) / 2
    return Grid((VIEW_VOXELS,) * 3, affine)


def _thickened(scan: Scan, thickness_mm: float, random: np.random.Generator) -> Scan:
    """The scan with runs of neighbouring slices averaged into one."""
    run = max(1, round(thickness_mm / scan.grid.spacing[0]))
    first = int(random.integers(run))
    count = (len(scan.hu) - first) // run
    hu = scan.hu[first : first + count * run].reshape(count, run, *scan.hu.shape[1:]).mean(1, dtype=np.float32)
    affine = scan.affine @ np.diag([run, 1, 1, 1])
    affine[:3, 3] = scan.grid.to_mm((first + (run - 1) / 2, 0, 0))
    return Scan(hu.astype(np.int16), affine)
