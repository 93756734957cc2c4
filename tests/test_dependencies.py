"""An installation gets every library that the code imports, no other, and none under the GPL."""

import re
import sys
import tomllib
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
OURS = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
DECLARED = [Requirement(text) for text in PROJECT["project"]["dependencies"]]


def test_the_declared_libraries_are_the_imported_ones():
    graph = grimp.build_graph(*OURS, include_external_packages=True, cache_dir=None)
    modules = {name.partition(".")[0] for name in graph.modules} - {*OURS, *sys.stdlib_module_names}
    owners = packages_distributions()
    imported = {canonicalize_name(owner) for module in modules for owner in owners[module]}
    assert imported == {canonicalize_name(requirement.name) for requirement in DECLARED}


def test_nothing_that_is_installed_with_them_is_under_the_gpl():
    waiting, licences = list(DECLARED), {}
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, *wanted.extras)) in licences:
            continue
        found = distribution(wanted.name)
        stated = [text for text in found.metadata.get_all("Classifier", []) if text.startswith("License")]
        # The free-text field may go on to quote the licences of bundled parts.
        licences[key] = found.metadata.get("License-Expression") or str(
            stated or found.metadata.get("License", "")[:80]
        )
        for needed in map(Requirement, found.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(needed)
    assert len(licences) > len(DECLARED)
    assert {key: text for key, text in licences.items() if re.search(r"\bA?GPL", text)} == {}
