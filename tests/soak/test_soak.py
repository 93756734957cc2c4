"""The short form. `python -m benchmarks.soak` runs the full one."""

from tests.soak.soak import SHORT, soak


def test_no_study_is_lost_or_doubled_whatever_breaks(program, postgresql, tmp_path):
    tally = soak(SHORT, 1, tmp_path, program("storescu"), postgresql)
    assert (len(tally.studies), len(tally.faults)) == (60, 6)
    assert [study["status"] for study in tally.studies].count("completed") >= 8  # Three faults may all strike one.
