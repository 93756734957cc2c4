"""Pictures of a report for people: each nodule on its slice, in the lung window."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.measure import find_contours

from cad_core.rating_plot import rating_figure
from cad_core.report import Nodule, Report, sentences
from cad_core.resampling import resample
from cad_core.scan import AIR_HU, Array, Grid, Scan

Colour = tuple[int, int, int]
Paragraph = tuple[str, int, Colour]
"""Text, its size in pixels, and its colour."""

WHITE, GREY, AMBER = (255, 255, 255), (175, 175, 175), (255, 190, 60)
PALETTE = ((255, 214, 10), (60, 220, 255), (255, 110, 180), (110, 255, 110), (255, 150, 50), (190, 150, 255))
LUNG_WINDOW_HU = (-1350, 150)
PANEL = 288
MARGIN = 12
TILE_WIDTH = 2 * (PANEL + MARGIN)
CLOSE_UP_MM = 48.0


def colour_of(nodule: Nodule) -> Colour:
    return PALETTE[(nodule.number - 1) % len(PALETTE)]


def marked_slices(scan: Scan, report: Report, places: Mapping[int, str] | None = None) -> Image.Image:
    """Each nodule's widest slice and a close-up, seen from the feet whatever the scan's axes.

    `places` says by nodule number where to find that slice, such as "image 57".
    """
    if not report.nodules:
        overview = _overview(scan, float(np.mean(report.coverage.z_range_mm)), 2 * PANEL)
        return stacked([_padded([overview]), paragraphs([("No nodules found", 18, WHITE)], TILE_WIDTH)])
    tiles = [_tile(scan, nodule, (places or {}).get(nodule.number)) for nodule in report.nodules]
    columns = math.ceil(math.sqrt(len(tiles) / 1.5))
    height = max(tile.height for tile in tiles)
    sheet = Image.new("RGB", (columns * TILE_WIDTH, math.ceil(len(tiles) / columns) * height))
    for n, tile in enumerate(tiles):
        sheet.paste(tile, (n % columns * TILE_WIDTH, n // columns * height))
    return stacked([sheet, ratings_picture(report)])


def ratings_picture(report: Report) -> Image.Image:
    figure = rating_figure(report.rating_scale, {nodule.number: nodule.malignancy_score for nodule in report.nodules})
    figure.savefig(file := BytesIO(), format="png", dpi=TILE_WIDTH / figure.get_figwidth())
    return Image.open(file).convert("RGB")


def paragraphs(content: Sequence[Paragraph], width: int) -> Image.Image:
    """Text on black, wrapped to `width` pixels."""
    lines = [(line, size, colour) for text, size, colour in content for line in _wrap(text, size, width - 2 * MARGIN)]
    tops = np.cumsum([MARGIN / 2] + [1.4 * size for _, size, _ in lines])
    image = Image.new("RGB", (width, int(tops[-1] + MARGIN / 2)))
    for (line, size, colour), top in zip(lines, tops, strict=False):
        ImageDraw.Draw(image).text((MARGIN, int(top)), line, colour, _font(size))
    return image


def stacked(parts: Sequence[Image.Image]) -> Image.Image:
    """The parts from top to bottom."""
    tops = np.cumsum([0] + [part.height for part in parts]).tolist()
    image = Image.new("RGB", (max(part.width for part in parts), tops[-1]))
    for part, top in zip(parts, tops, strict=False):
        image.paste(part, (0, top))
    return image


def _tile(scan: Scan, nodule: Nodule, place: str | None) -> Image.Image:
    colour, center = colour_of(nodule), _widest_point(scan, nodule)
    overview = _overview(scan, center[2], PANEL)
    plane = _overview_plane(scan, center[2], PANEL)
    _, row, column = plane.to_index(center)
    radius = 6 + 0.6 * nodule.long_axis_mm / plane.spacing[1]
    ImageDraw.Draw(overview).circle((column, row), radius, outline=colour, width=2)

    field_mm = max(CLOSE_UP_MM, 1.8 * nodule.long_axis_mm)
    close_up = _grey(scan, _plane(center, field_mm, PANEL))
    draw = ImageDraw.Draw(close_up)
    for contour in _contours(nodule, center, field_mm):
        draw.line(contour[:, ::-1].ravel().tolist(), colour, width=2, joint="curve")
    draw.line((10, PANEL - 10, 10 + 10 * PANEL / field_mm, PANEL - 10), WHITE, width=3)
    _label(close_up, (10, PANEL - 15), "10 mm", "ls")

    title = [f"{nodule.name}: {nodule.attenuation}", sentences.where(nodule), place or f"z = {center[2]:.1f} mm"]
    figures = (
        f"{nodule.long_axis_mm:.1f} x {nodule.short_axis_mm:.1f} mm, {nodule.volume_mm3:,.0f} mm³, "
        f"mean {nodule.mean_hu:.0f} HU, rating {nodule.malignancy_rating} of 10"
    )
    caption = [
        (", ".join(filter(None, title)), 18, colour),
        (figures, 17, WHITE),
        *((change, 17, WHITE) for change in sentences.changes(nodule)),
        (" ".join([*sentences.looks(nodule), *sentences.reasons(nodule), *sentences.guidance(nodule)]), 15, GREY),
    ]
    return stacked([_padded([overview, close_up]), paragraphs(caption, TILE_WIDTH)])


def _widest_point(scan: Scan, nodule: Nodule) -> Array:
    """The middle of the nodule's largest section by one of the scan's slices."""
    box, mask = nodule.outline.on(scan.grid)
    if not mask.any():
        return np.array(nodule.center_mm)
    widest = int(mask.sum((1, 2)).argmax())
    return scan.grid[box].to_mm((widest, *ndimage.center_of_mass(mask[widest])))


def _contours(nodule: Nodule, center: Array, field_mm: float) -> list[Array]:
    """The outline on the close-up; that through the nodule's middle, if it lies between two slices."""
    outline = nodule.outline
    for z in (center[2], nodule.center_mm[2]):
        share = resample(outline.mask, outline.grid, _plane(np.array([*center[:2], z]), field_mm, PANEL))[0]
        if contours := find_contours(share, 0.5):
            return list(contours)
    return []


def _plane(center: Array, field_mm: float, pixels: int) -> Grid:
    step = field_mm / pixels
    return Grid.upright(center - np.array([1, 1, 0]) * (field_mm - step) / 2, (1, pixels, pixels), step)


def _overview_plane(scan: Scan, z: float, pixels: int) -> Grid:
    corners = scan.grid.corners_mm[:, :2]
    return _plane(np.array([*corners.mean(0), z]), float(np.ptp(corners, axis=0).max()), pixels)


def _overview(scan: Scan, z: float, pixels: int) -> Image.Image:
    image = _grey(scan, _overview_plane(scan, z, 2 * pixels)).reduce(2)
    _label(image, (4, pixels / 2), "R", "lm")
    _label(image, (pixels - 4, pixels / 2), "L", "rm")
    return image


def _grey(scan: Scan, plane: Grid) -> Image.Image:
    hu = resample(scan.hu, scan.grid, plane, outside=AIR_HU)[0]
    return Image.fromarray(np.interp(hu, LUNG_WINDOW_HU, (0, 255)).astype(np.uint8)).convert("RGB")


def _label(image: Image.Image, at: tuple[float, float], text: str, anchor: str) -> None:
    ImageDraw.Draw(image).text(at, text, WHITE, _font(13), anchor, stroke_width=2, stroke_fill="black")


def _padded(panels: Sequence[Image.Image]) -> Image.Image:
    row = Image.new("RGB", (TILE_WIDTH, panels[0].height + MARGIN))
    for n, panel in enumerate(panels):
        row.paste(panel, (MARGIN + n * (panel.width + 2), MARGIN))
    return row


def _wrap(text: str, size: int, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        longer = f"{lines[-1]} {word}".lstrip()
        if lines[-1] and _font(size).getlength(longer) > width:
            lines.append(word)
        else:
            lines[-1] = longer
    return lines


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib ships DejaVu, which unlike Pillow's own font has accents, Greek and Cyrillic."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
