"""What to tell someone who gives a piece of lung where a chest is expected."""

from collections.abc import Iterator
from contextlib import contextmanager

from cad_core.errors import NotAChest
from cad_core.limits import too_small_for_a_chest
from cad_core.scan import Scan

CROP_HINT = "The field of view is too small for a chest; for a piece of lung, use `nodulant detect --crop`."


@contextmanager
def hinting_at_crop(scan: Scan) -> Iterator[None]:
    """Lung is told by the chest around it, so to say that a piece shows no lung would mislead."""
    try:
        yield
    except NotAChest as refusal:
        if too_small_for_a_chest(scan):
            raise NotAChest(CROP_HINT) from refusal
        raise
