"""200 studies from 20 senders, while processes are killed and the PACS, the database and the disk fail. Linux only.

Run `python -m benchmarks.soak [--seed N] [--sqlite] [--short]` in the repository, with DCMTK and PostgreSQL installed.
"""

import argparse
import shutil
import time
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.service import STORESCU
from tests.postgresql import Postgresql
from tests.soak.soak import FULL, SHORT, soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sqlite", action="store_true", help="one service, in place of a gateway and workers")
    parser.add_argument("--short", action="store_true", help="the form that the tests run")
    arguments = parser.parse_args()

    folder, start = Path(mkdtemp(prefix="soak-")), time.monotonic()
    print(f"The logs are in {folder}, which is kept if the soak fails.", flush=True)
    with nullcontext() if arguments.sqlite else closing(Postgresql()) as postgresql:
        tally = soak(SHORT if arguments.short else FULL, arguments.seed, folder, STORESCU, postgresql)
    shutil.rmtree(folder)

    print(f"Passed with seed {arguments.seed} in {time.monotonic() - start:.0f} s")
    print(f"Faults: {_counts(tally.faults)}")
    print(f"{len(tally.studies)} studies: {_counts(Counter(study['status'] for study in tally.studies))}")
    print(f"With more than one revision: {sum(len(study['revisions']) > 1 for study in tally.studies)}")
    for reason, count in Counter(study["reason"] for study in tally.studies if study["reason"]).items():
        print(f"  {count} x {reason}")
    print("Memory in MB after each wave since the last kill:")
    for name, analyses in tally.memory_mb[0]:
        print(f"  {name}{', analysis' * analyses}:", *(sample[name, analyses] for sample in tally.memory_mb))


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counter.items())


if __name__ == "__main__":
    main()
