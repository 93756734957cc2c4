"""The time to rate ten nodules that are already measured.

python -m benchmarks.rating
"""

import time
import timeit

import numpy as np

from cad_core.malignancy.rating import rate
from cad_core.measurement.measuring import measure
from cad_core.phantom.chest import chest_phantom
from cad_core.phantom.nodules import DEFAULT_NODULES
from cad_core.report import Mark


def main() -> None:
    scan = chest_phantom()
    measured = measure(scan, [Mark(center_mm=nodule.center_mm, score=1) for nodule in 2 * DEFAULT_NODULES][:10])
    times = timeit.repeat(lambda: rate(scan, measured), timer=time.process_time, repeat=4, number=1)
    print(f"{len(measured)} nodules of the chest phantom: {np.median(times[1:]):.2f} CPU-seconds")


if __name__ == "__main__":
    main()
