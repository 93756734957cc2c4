"""The distribution works away from the checkout, with its weights and migrations."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dicom_io.ct import ct_slices
from tests.app.service.conftest import phantom
from tests.conftest import missing

CHECKOUT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def built_wheel(folder, program):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("nodulant-*.whl"))


def git_url(folder, program):
    program("git")
    if not (CHECKOUT / ".git").exists():
        missing("a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ct")
    for index, image in enumerate(ct_slices(phantom())):
        image.save_as(folder / str(index), enforce_file_format=True)
    return folder


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_an_installed_copy(source, program, ct, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source(tmp_path, program)], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    origins = (
        "import app, cad_core, dicom_io, migrations as m; print(*(p.__file__ for p in (app, cad_core, dicom_io, m)))"
    )
    assert run(sys.executable, "-c", origins).count(str(site)) == 4
    run(site / "bin" / "nodulant", "demo", "--ct", ct, "--out", "results")
    assert len(json.loads((tmp_path / "results" / "report.json").read_text())["nodules"]) >= 3
    assert {"report.dcm", "outlines.dcm", "summary.dcm"} <= {path.name for path in (tmp_path / "results").iterdir()}
