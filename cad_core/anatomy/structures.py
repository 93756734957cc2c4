"""The parts into which the model of the chest divides a scan."""

from enum import IntEnum


class Structure(IntEnum):
    """The values of a label map."""

    OTHER = 0
    """The room, the chest wall, head and limbs, and pleural fluid."""
    RIGHT_LUNG = 1
    """With its small vessels, and whatever of it is consolidated or collapsed."""
    LEFT_LUNG = 2
    AIRWAY = 3
    MEDIASTINUM = 4
    AORTA = 5
    HEART = 6
    VESSEL = 7
    """The pulmonary arteries and veins into the hila, the venae cavae and the azygos arch."""
    BONE = 8
    ABDOMEN = 9
    """The diaphragm, all that lies under it, and what has herniated through it."""
    LESION = 10
    """A nodule or mass."""


UNLABELLED = 255
"""In a label map, a voxel that could not be decided."""

LUNG = (Structure.RIGHT_LUNG, Structure.LEFT_LUNG)
PULMONARY = (*LUNG, Structure.LESION)
"""All else is normal anatomy that no mark belongs on."""
