import io
import subprocess
import sys
from importlib.metadata import version

import pytest
from rich.console import Console

from app.cli import display


def test_the_installed_command_tells_its_version(nodulant):
    assert subprocess.check_output([nodulant, "--version"], text=True) == f"nodulant {version('nodulant')}\n"


def test_help_needs_no_heavy_library():
    code = "import sys, app.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "torch", "pydicom", "matplotlib", "sqlalchemy", "fastapi"}.intersection(loaded)


@pytest.mark.parametrize(
    "arguments",
    [
        "analyse",
        "analyze scan",
        "analyze scan --out out --threshold 2",
        "analyze scan --out out --threshold nan",
        "analyze scan --out out --max-nodules 0",
        "detect scan --out out --engine other",
        "characterize scan --out out",
        "evaluate detection m --truth t --series s --plot curve.doc",
    ],
)
def test_wrong_usage_exits_with_2_and_writes_nothing(run, tmp_path, arguments):
    run(*arguments.split(), status=2)
    assert not list(tmp_path.iterdir())


def test_a_file_name_is_neither_markup_nor_a_terminal_code(run):
    name = "[red]:x:\x1b[2J\udcff"
    result = run("evaluate", "detection", "m", "--truth", name, "--series", name, status=1)
    assert (result.stdout, result.stderr) == ("", "No such file or directory: [red]:x:?[2J?\n")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    monkeypatch.setattr(display, "stderr", Console(file=screen, force_terminal=terminal, _environ={"TERM": "xterm"}))
    with display.progress("[/scans]", 2) as bar:
        bar.advance()
    assert ("[/scans]" in screen.getvalue() and "1/2" in screen.getvalue()) if terminal else not screen.getvalue()
