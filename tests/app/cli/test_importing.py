import shutil
from pathlib import Path

import numpy as np
import pytest

from cad_core.phantom import DEFAULT_NODULES, chest_phantom
from cad_core.training.dataset import lidc_cases
from cad_core.training.outline_examples import examples
from cad_core.volume_file import read_volume
from dicom_io.ct import ct_slices
from tests.dicom_io.series import save
from tests.lidc_xml import nodule, non_nodule, roi, square, write_reading

IMPORT = ("import", "lidc", "images", "xml", "--out", "data", "--val-share", 0)
NODULE = max(DEFAULT_NODULES, key=lambda one: one.diameter_mm)


@pytest.fixture(scope="module")
def chest():
    return chest_phantom(slice_mm=5, pixel_mm=2)


@pytest.fixture
def published(chest, tmp_path):
    """Two series of one patient, with three readers' outlines of a nodule in the first."""
    at, row, column = chest.grid.to_index(NODULE.center_mm).round().astype(int)
    z = chest.grid.to_mm((at, 0, 0))[2]
    for number in (1, 2):
        save(ct_slices(chest, series_uid=f"1.{number}", patient_id="LIDC-1"), tmp_path / f"images/LIDC-1/{number}/ct")
    readers = [nodule(roi(z, square(row, column, 3)), texture=5, malignancy=rating) for rating in (3, 4, 5)]
    write_reading(tmp_path / "xml" / "001.xml", "1.1", *readers, non_nodule(z, 10, 20))
    return write_reading(tmp_path / "xml" / "002.xml", "1.2", "", "", "", "")


@pytest.mark.usefixtures("published")
def test_the_imported_folder_is_what_training_and_scoring_read(run, chest):
    assert "train: 1 patient, 2 scans, 1 nodule\n" in run(*IMPORT).stdout
    cube, first, second = lidc_cases(Path("data"), Path("data"), "train")
    assert (cube.own.readers, cube.own.ratings, cube.own.volume_mm3) == (3, {"texture": 5, "malignancy": 4}, 500)
    assert np.linalg.norm(np.subtract(cube.own.center_mm, NODULE.center_mm)) < 3
    assert (first.patient, first.thickness_mm, len(first.ignore), second.nodules) == ("LIDC-1", 5, 1, ())
    np.testing.assert_array_equal(read_volume(first.path).hu, chest.hu)
    (example,) = examples([cube])
    assert np.median(example.scan.hu[example.mask]) > -200

    Path("marks.csv").write_text(
        "seriesuid,coordX,coordY,coordZ,probability\n1.1,{},{},{},1".format(*cube.own.center_mm)
    )
    tables = "--truth", "data/lidc/nodules.csv", "--series", "data/lidc/train.csv", "--by", "thickness"
    output = run("evaluate", "detection", "marks.csv", *tables, "--match", "outline", "--outlines", "data/votes").stdout
    assert "CPM 1.000" in output
    assert "over 2.5 mm  1 of 1" in output


def test_a_scan_that_fails_is_named_and_a_second_run_adds_only_that(run, published):
    good = published.read_text()
    write_reading(published, "1.2", nodule(roi(9999, square(9, 9, 3))))
    assert "ct: A reader marked an image at z = 9999 mm, which is missing." in run(*IMPORT, status=1).stderr
    written = Path("data/scans/train/1.1.nii.gz").stat().st_mtime_ns
    published.write_text(good)
    assert "2 scans" in run(*IMPORT).stdout
    assert Path("data/scans/train/1.1.nii.gz").stat().st_mtime_ns == written
    assert "another --val-share" in run(*IMPORT[:-1], 1, status=1).stderr


@pytest.mark.usefixtures("published")
def test_nothing_is_written_among_other_files_or_without_readings(run):
    assert run(*IMPORT[:4], "--out", "xml", status=1).stderr == "xml holds other files; give a new or empty folder.\n"
    shutil.rmtree("xml")
    assert "No DICOM series has an XML file" in run(*IMPORT[:3], "--out", "data", status=1).stderr
    assert not Path("data").exists()
