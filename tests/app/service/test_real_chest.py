"""A real chest goes from DCMTK through the service to Orthanc, and its nodules come out of every door."""

import csv
import math
import subprocess
from io import BytesIO

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread


@pytest.fixture(scope="module")
def truth(shared_data):
    """The centre and radius of each nodule that all four readers marked."""
    with (shared_data / "lidc" / "nodules.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["nodule"] in ("0003-2", "0003-3", "0003-4")]
    assert len(rows) == 3
    return [([float(row[f"coord{axis}"]) for axis in "XYZ"], float(row["diameter_mm"]) / 2) for row in rows]


@pytest.fixture(scope="module")
def images(sample_folder):
    headers = (dcmread(path, stop_before_pixels=True) for path in sample_folder.rglob("*.dcm"))
    return {image.SOPInstanceUID: image for image in headers}


@pytest.fixture(scope="module")
def uid(service, program, sample_folder, images):
    address = ["-aec", service.peer.ae_title, service.peer.host, str(service.peer.port)]
    subprocess.run([program("storescu"), "-xt", "+sd", "+r", *address, sample_folder], check=True)
    uid = next(iter(images.values())).StudyInstanceUID
    study = service.settled(uid)
    assert (study["status"], study["reason"], study["images"]) == ("completed", None, 140)
    return uid


@pytest.fixture(scope="module")
def results(orthanc, uid):
    return {dataset.Modality: dataset for dataset in orthanc.objects(uid)}


def missed(truth, centres):
    return [centre for centre, radius in truth if not any(math.dist(centre, found) <= radius for found in centres)]


def in_patient(position, image, column, row):
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    return np.array(position, float) + across * column * image.PixelSpacing[1] + down * row * image.PixelSpacing[0]


def test_orthanc_gets_one_valid_object_of_each_kind(orthanc, uid, results, program, tmp_path):
    files = orthanc.files(uid)
    assert (len(files), set(results)) == (3, {"SR", "SEG", "OT"})
    for content in files:
        (tmp_path / "result.dcm").write_bytes(content)
        verdict = subprocess.run([program("dciodvfy"), tmp_path / "result.dcm"], capture_output=True, text=True)
        assert [line for line in verdict.stderr.splitlines() if "Error" in line] == []
        assert verdict.returncode == 0


def test_the_api_shows_the_nodules(service, uid, truth):
    nodules = service.study(uid, "/nodules")
    assert missed(truth, [nodule["center_mm"] for nodule in nodules]) == []
    assert all(1 <= nodule["malignancy_rating"] <= 10 for nodule in nodules)


def test_the_sr_shows_the_nodules(results, images, truth):
    centres = []
    for group in hd.sr.ComprehensiveSR.from_dataset(results["SR"]).content.get_planar_roi_measurement_groups():
        image = images[group.roi.ContentSequence[0].referenced_sop_instance_uid]
        centres.append(in_patient(image.ImagePositionPatient, image, *(group.roi.value.mean(0) - 0.5)))
    assert missed(truth, centres) == []


def test_the_seg_shows_the_nodules(results, images, truth):
    seg, points = results["SEG"], {}
    planes = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for frame, plane in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        image = images[frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID]
        position = frame.PlanePositionSequence[0].ImagePositionPatient
        assert position == pytest.approx(list(image.ImagePositionPatient), abs=0.01)
        voxels = [in_patient(position, image, column, row) for row, column in np.argwhere(plane)]
        points.setdefault(frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber, []).extend(voxels)
    assert missed(truth, [np.mean(voxels, 0) for voxels in points.values()]) == []


def test_downloads_are_what_the_pacs_got(service, api, uid, results):
    listed = service.study(uid, "/results")
    assert {result["uid"] for result in listed} == {dataset.SOPInstanceUID for dataset in results.values()}
    for result in listed:
        download = api.get(result["url"])
        assert download.headers["content-type"] == "application/dicom"
        assert dcmread(BytesIO(download.content)) == results[result["modality"]]


def test_our_own_results_do_not_loop(service, uid, results):
    before = service.study(uid)
    service.push(list(results.values()))
    assert service.study(uid) == before
