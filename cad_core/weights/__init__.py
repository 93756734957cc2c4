"""The trained models that ship with Nodulant."""

import hashlib
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
DETECTOR = FOLDER / "detector"


def shipped(name: str) -> Path:
    return FOLDER / f"{name}.safetensors"


def digest(*paths: Path) -> str:
    """Twelve hexadecimal digits that change whenever a model is retrained."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def digests(detector: Path | None = None) -> dict[str, str]:
    """Each model's name and digest, with the user's own `detector` folder in place of the shipped one."""
    folder = detector or DETECTOR
    others = {path.stem: digest(path) for path in sorted(FOLDER.glob("*.safetensors"))}
    return {"detector": digest(*sorted(folder.glob("*.safetensors")), folder / "calibration.json"), **others}
