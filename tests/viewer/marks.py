"""What a view must show of a nodule. Each check gives the points that it found, in mm."""

import numpy as np
import pytest

from cad_core.pictures import colour_of


def _label(nodule):
    rows = [
        ("Long axis", nodule.long_axis_mm, "mm"),
        ("Short axis", nodule.short_axis_mm, "mm"),
        ("Malignancy rating", nodule.malignancy_rating, "{1:10}"),
        ("Volume", nodule.volume_mm3, "mm3"),
        ("Mean Attenuation Coefficient", round(nodule.mean_hu), "[hnsf'U]"),
    ]
    # OHIF leaves a zero blank.
    return [f"{name}: {f'{round(value, 1):.2f}' if value else ''} {unit}" for name, value, unit in rows]


def outline_of(view, sections):
    """The outline with the nodule's label. It is compared in three dimensions, so its slice is too."""
    label = _label(sections.nodule)
    assert label in view.labels
    assert len(view.outlines) == len(view.labels)
    outline = view.to_mm(view.outlines[view.labels.index(label)])
    corners = sections.key_slice.grid.to_mm([(0, row - 0.5, column - 0.5) for column, row in sections.polyline])
    assert outline == pytest.approx(corners, abs=0.1)
    return outline


def _pixels(sections, image):
    corner = [part.start for part in sections.window]
    return set(map(tuple, np.argwhere(sections.masks[image]) + corner)) if image in sections.masks else set()


def segment_of(view, sections, marked, slice_mm):
    """The pixels in the nodule's colour, on a slice through its middle."""
    assert view.z_mm == pytest.approx(sections.nodule.center_mm[2], abs=slice_mm)
    image = min(sections.masks, key=lambda one: abs(one.position[2] - view.z_mm))
    assert image.position[2] == pytest.approx(view.z_mm, abs=0.01)
    indices = image.grid.to_index(view.painted_mm(colour_of(sections.nodule)))
    painted = set(map(tuple, np.rint(indices[:, 1:]).astype(int)))
    # Nodules may touch, and colours repeat.
    others = set().union(*(_pixels(other, image) for other in marked if other is not sections))
    painted, expected = painted - others, _pixels(sections, image) - others
    assert len(painted & expected) >= 0.9 * len(painted | expected)
    return image.grid.to_mm([(0, *pixel) for pixel in painted])
