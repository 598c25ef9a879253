"""A copy of each photo with its box and answer drawn on."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mozzie.detection.boxes import corners, transformed
from mozzie.files import atomic
from mozzie.media.photos import read_photo
from mozzie.serving.answers import Row
from mozzie.serving.card import Card
from mozzie.serving.observation import Observation

_SIDE = 1024


def save_annotated(seen: Observation, row: Row, card: Card, folder: Path, number: int) -> None:
    """The name starts with the row's number, since photos in different folders often share a name."""
    source = seen.item.media
    if seen.status == "unreadable" or not isinstance(source, Path):
        return
    image = Image.fromarray(read_photo(source, _SIDE // 2))
    image.thumbnail((_SIDE, _SIDE))
    draw, colour = ImageDraw.Draw(image), "lime" if row["status"] == "ok" else "orange"
    if seen.box:
        draw.rectangle(corners(transformed(np.array([seen.box]), image.size))[0].tolist(), outline=colour, width=2)
    lines = [f"{row[task.name]} {row[f'{task.name}_confidence']:.0%}" for task in card.tasks if row[task.name]]
    font = ImageFont.load_default(max(12, image.width // 32))
    draw.multiline_text((6, 4), "\n".join([*lines, row["status"]]), colour, font, stroke_width=2, stroke_fill="black")
    with atomic(folder / f"{number:06d}-{source.stem[:100]}.jpg") as draft:
        image.save(draft, quality=90)
