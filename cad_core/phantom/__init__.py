"""A generated chest CT with known nodules, for the demo, tests and benchmarks."""

from cad_core.phantom.chest import chest_phantom
from cad_core.phantom.nodules import DEFAULT_NODULES, NoduleKind, PhantomNodule

__all__ = ["DEFAULT_NODULES", "NoduleKind", "PhantomNodule", "chest_phantom"]
