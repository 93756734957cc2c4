"""The trained models that ship with Nodulant."""

import hashlib
from pathlib import Path


def shipped(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.safetensors")


def digest(path: Path) -> str:
    """Twelve hexadecimal digits that change whenever a model is retrained."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
