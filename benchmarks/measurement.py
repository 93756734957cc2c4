"""Bias and repeatability on generated nodules of known size, and the time to measure ten nodules.

python -m benchmarks.measurement
"""

import time

import numpy as np

from cad_core.measurement.measuring import measure
from cad_core.phantom.chest import chest_phantom
from cad_core.phantom.nodules import DEFAULT_NODULES
from cad_core.report import Mark
from tests.cad_core.measurement.shapes import CENTER, lung_with, volume

SHAPES = {"Sphere": (1.0, 1.0, 1.0), "Ellipsoid": (1.25, 0.8, 1.0)}
DIAMETERS_MM = (5, 8, 10, 20, 30)
SLICES_MM = (0.6, 1.25, 2.5)
REPEATS = 8


def errors(axes_mm: np.ndarray, slice_mm: float, seed: int) -> tuple[float, float]:
    """Volume over the true volume, and the mean axis's error, for a new position, turn, noise and point."""
    random = np.random.default_rng(seed)
    offset = random.uniform(-1.25, 1.25, 3)
    side_mm, degrees = max(36, 1.6 * axes_mm.max()), random.uniform(0, 180)
    scan = lung_with((axes_mm, 30, offset), slice_mm=slice_mm, side_mm=side_mm, degrees=degrees, seed=seed)
    (found,) = measure(scan, [Mark(center_mm=tuple(random.normal(CENTER + offset, 0.7)), score=1)])
    return found.measurements.volume_mm3 / volume(axes_mm), found.measurements.mean_axis_mm - axes_mm[:2].mean()


def seconds_for_ten() -> float:
    scan = chest_phantom()
    marks = [Mark(center_mm=nodule.center_mm, score=1) for nodule in 2 * DEFAULT_NODULES][:10]
    times = []
    for _ in range(4):
        start = time.process_time()
        measure(scan, marks)
        times.append(time.process_time() - start)
    return float(np.median(times[1:]))


def main() -> None:
    print("Volume bias, its coefficient of variation, and the mean axis's bias")
    print("| Nodule |", " | ".join(f"{mm} mm slices" for mm in SLICES_MM), "|")
    for name, shape in SHAPES.items():
        for diameter in DIAMETERS_MM:
            cells = []
            for slice_mm in SLICES_MM:
                ratios, axes = np.transpose([errors(diameter * np.array(shape), slice_mm, n) for n in range(REPEATS)])
                variation = ratios.std(ddof=1) / ratios.mean()
                cells.append(f"{ratios.mean() - 1:+.0%}, {variation:.1%}, {axes.mean():+.1f} mm")
            print(f"| {name}, {diameter} mm |", " | ".join(cells), "|", flush=True)
    print(f"Ten nodules of the chest phantom: {seconds_for_ten():.2f} CPU-seconds")


if __name__ == "__main__":
    main()
