"""A copy of each photo with its boxes and answers drawn on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mozzie.config.data import BOX_COLUMNS
from mozzie.detection.boxes import corners, transformed
from mozzie.files import atomic
from mozzie.media.photos import read_photo
from mozzie.serving.answers import Row
from mozzie.serving.card import Card

_SIDE, _CROWDED_SIDE = 1024, 2400
_COLOURS = {"ok": "#5dff5d", "partial": "#ffe94d"}
_FLAGGED = "#ff9a4d"


def annotated_name(number: int, photo: Path) -> str:
    """Photos in different folders often share a name."""
    return f"{number:06d}-{photo.stem[:60]}.jpg"


def save_annotated(photo: Path, rows: Sequence[Row], card: Card, target: Path) -> None:
    """One insect's answers go under the photo, where they hide nothing. Several have theirs at their boxes."""
    side = _SIDE if len(rows) == 1 else _CROWDED_SIDE
    image = Image.fromarray(read_photo(photo, side // 2))
    scale = side / max(image.size)  # A small crop is enlarged, to have room for its text.
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    caption = [_summary(rows[0]), *_answers(rows[0], card)] if len(rows) == 1 else [f"{len(rows):,} insects"]
    if marks := rows[0]["marks"]:
        caption.append(marks)
    font, margin = ImageFont.load_default(side // 36), side // 100
    *_, width, height = map(round, ImageDraw.Draw(image).multiline_textbbox((margin, margin), "\n".join(caption), font))
    page = Image.new("RGB", (max(image.width, min(width + margin, 2 * side)), image.height + height + margin))
    page.paste(image)
    draw = ImageDraw.Draw(page)
    colour = _COLOURS.get(rows[0]["status"], _FLAGGED) if len(rows) == 1 else "white"
    draw.multiline_text((margin, image.height + margin), "\n".join(caption), colour, font)
    small = ImageFont.load_default(side // 100)
    for row in (row for row in rows if BOX_COLUMNS[0] in row):
        colour = _COLOURS.get(row["status"], _FLAGGED)
        edges = corners(transformed(np.array([[row[name] for name in BOX_COLUMNS]]), image.size))[0].tolist()
        draw.rectangle(edges, outline=colour, width=3)
        if len(rows) > 1:
            given = [row[task.name] for task in card.tasks if row[task.name]]
            text = f"{row.get('insect', '')} " + ("\n".join(given) or _summary(row) if card.tasks else "")
            *_, right, bottom = draw.multiline_textbbox((0, 0), text, small)
            corner = max(0, min(edges[0], page.width - right)), max(0, edges[1] - bottom - 4)
            draw.multiline_text(corner, text, colour, small, stroke_width=3, stroke_fill="black")
    with atomic(target) as draft:
        page.save(draft, quality=90)


def _summary(row: Row) -> str:
    return f"{row['status']}: {row['reason']}" if row["reason"] else str(row["status"])


def _answers(row: Row, card: Card) -> list[str]:
    lines = []
    for name in (task.name for task in card.tasks if row[f"{task.name}_guess"]):
        answer, guess, confidence = row[name], row[f"{name}_guess"], f"{row[f'{name}_confidence']:.0%}"
        lines.append(
            f"{name}: {answer} {confidence}"
            if answer == guess
            else f"{name}: {answer or '?'} (guess: {guess} {confidence})"
        )
    return lines
