"""Laying out the contact sheet: a band for each rank, a captioned tile for each sample."""

import io
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from hvd_data.cli.command import CommandError
from hvd_data.cli.output import printable

PICTURE = 144
_COLUMNS = 8  # of pictures
_GAP, _VIEW_GAP, _LINE, _HEADING = 12, 2, 16, 30
_INK, _FAINT = "#24292f", "#6e7781"
_SOFTWARE = "hvd-data preview"

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@dataclass(frozen=True)
class Tile:
    """One sample. It has several pictures if it is a pair or has several views."""

    index: int
    path: str
    label: str | None
    pictures: list[Image.Image]


def check_destination(out: Path) -> None:
    if out.suffix.lower() != ".png":
        raise CommandError(f"--out {out} must end in .png")
    if not out.parent.is_dir():
        raise CommandError(f"--out {out}: the folder {out.parent} does not exist")
    if not out.exists() or not out.stat().st_size:
        return
    with suppress(OSError, Image.DecompressionBombError), Image.open(out, formats=["PNG"]) as old:
        if old.info.get("Software") == _SOFTWARE:
            return
    raise CommandError(f"--out {out} exists and is not an earlier sheet; choose another name")


def save_sheet(out: Path, title: str, ranks: Sequence[Sequence[Tile]]) -> None:
    views = max(len(tile.pictures) for tiles in ranks for tile in tiles)
    longest = max(map(len, ranks))
    columns = min(max(_COLUMNS // views, 1), longest)
    width = views * (PICTURE + _VIEW_GAP) - _VIEW_GAP
    height = PICTURE + 2 * _LINE + _GAP
    band = _HEADING + height * math.ceil(longest / columns)
    across = _GAP + max(columns * (width + _GAP), 4 * (PICTURE + _GAP))
    sheet = Image.new("RGB", (across, _GAP + _HEADING + band * len(ranks)), "white")
    pen, large, small = ImageDraw.Draw(sheet), _font(15), _font(11)

    pen.text((_GAP, _GAP), _fitted(title, large, across - 2 * _GAP), _INK, large)
    for rank, tiles in enumerate(ranks):
        top = _GAP + _HEADING + rank * band
        pen.line((_GAP, top, across - _GAP, top), "#d0d7de")
        pen.text((_GAP, top + 6), f"rank {rank}", _INK, large)
        for slot, tile in enumerate(tiles):
            x = _GAP + slot % columns * (width + _GAP)
            y = top + _HEADING + slot // columns * height
            for view, picture in enumerate(tile.pictures):
                sheet.paste(picture, (x + view * (PICTURE + _VIEW_GAP), y))
            captions = ((tile.label, _INK), (os.path.basename(tile.path), _FAINT))
            for line, (text, ink) in enumerate(each for each in captions if each[0] is not None):
                place = (x, y + PICTURE + 2 + line * _LINE)
                pen.text(place, _fitted(str(text), small, width), ink, small)

    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", _SOFTWARE)
    encoded = io.BytesIO()
    sheet.save(encoded, "PNG", pnginfo=metadata)
    out.write_bytes(encoded.getvalue())


def _font(size: int) -> Font:
    """Pillow's own font has little beyond ASCII."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)


def _fitted(text: str, font: Font, width: int) -> str:
    """Cut from the middle, since names differ at either end."""
    shown = text = printable(text)
    keep = min(len(text) // 2, width // 4)
    while keep and font.getlength(shown) > width:
        keep -= 1
        shown = f"{text[:keep]}...{text[len(text) - keep :]}"
    return shown
