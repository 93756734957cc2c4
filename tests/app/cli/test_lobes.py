import re

import numpy as np
import pytest

from cad_core.anatomy.lungs import LEFT, find_lungs
from cad_core.phantom import chest_phantom
from cad_core.volume_file import write_nifti


@pytest.fixture(scope="module")
def phantom():
    scan = chest_phantom(slice_mm=2.5, pixel_mm=2.0, nodules=())
    return scan, find_lungs(scan)


@pytest.mark.parametrize("options", [(), ("--scan", "chest.nii")], ids=["shape", "scan"])
def test_a_lung_labelled_all_lower_is_correct_in_the_lower_lobes_share(run, phantom, tmp_path, options):
    scan, lungs = phantom
    (tmp_path / "maps").mkdir()
    with_airway_type = (lungs.labels == LEFT) * np.uint16(512 + 8)
    write_nifti(tmp_path / "maps" / "chest.nii", with_airway_type[::-1], lungs.grid[::-1, :, :])
    write_nifti(tmp_path / "chest.nii", scan.hu, scan.grid)
    output = run("evaluate", "lobes", "maps", *options).output
    assert float(re.search(r"Correct at (\S+)% of 4000 positions in 1 chest", output)[1]) == pytest.approx(47, abs=2)


def test_bad_maps_get_one_sentence(run, phantom, tmp_path):
    scan, lungs = phantom
    assert "holds no NIfTI" in run("evaluate", "lobes", ".", status=1).output
    assert "No such file" in run("evaluate", "lobes", "missing", status=1).output
    (tmp_path / "maps").mkdir()
    write_nifti(tmp_path / "maps" / "sides.nii", lungs.labels, lungs.grid)
    assert "labels 4 to 8" in run("evaluate", "lobes", "maps", status=1).output
    write_nifti(tmp_path / "chest.nii", scan.hu, scan.grid)
    assert "no map named chest" in run("evaluate", "lobes", "maps", "--scan", "chest.nii", status=1).output
