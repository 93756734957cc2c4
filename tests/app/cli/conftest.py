import pytest
from typer.testing import CliRunner

from app.cli import app
from cad_core.labels import read_labels
from cad_core.scan import Scan
from cad_core.volume_file import write_nifti
from dicom_io.reading import read_folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and check its exit status. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return command


@pytest.fixture(scope="session")
def chest(sample_folder):
    return read_folder(sample_folder).scan


@pytest.fixture(scope="session")
def agreed(chest, shared_data):
    """The three nodules of the sample that all four readers outlined, the smallest first."""
    labels = read_labels(shared_data / "lidc" / "nodules.csv")[chest.uid]
    return sorted((label for label in labels if label.readers == 4), key=lambda label: label.diameter_mm)


@pytest.fixture(scope="session")
def pieces(chest, agreed, tmp_path_factory):
    """`piece0.nii.gz` and so on: about 56 mm of the sample around each agreed nodule."""
    folder = tmp_path_factory.mktemp("pieces")
    paths = [folder / f"piece{index}.nii.gz" for index in range(len(agreed))]
    for path, label in zip(paths, agreed, strict=True):
        box = chest.grid.box_around([[mm + reach for mm in label.center_mm] for reach in (-25, 31)])
        write_nifti(path, chest.hu[box], chest.grid[box])
    return paths


@pytest.fixture(scope="session")
def thick_chest(chest):
    """The sample in small slices of 7.5 mm, which are too thick to analyse."""
    box = (slice(None, None, 3), slice(None, None, 2), slice(None, None, 2))
    return Scan(chest.hu[box], chest.grid[box].affine)
