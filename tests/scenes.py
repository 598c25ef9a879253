"""Drawn photos for the tests of copies, series and what a model has seen."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter


def scene(seed):
    """Blots that no other seed has."""
    rng, photo = np.random.default_rng(seed), Image.new("RGB", (320, 240), (150, 160, 140))
    draw = ImageDraw.Draw(photo)
    for x, y, width, height, level in rng.integers((0, 0, 6, 6, 30), (320, 240, 40, 40, 200), (90, 5)).tolist():
        draw.ellipse((x, y, x + width, y + height), fill=(level,) * 3)
    return photo.filter(ImageFilter.GaussianBlur(1))


def tray_with_insect(seed, tray=None):
    """A small insect in the middle of the same tray every time."""
    rng, photo = np.random.default_rng(seed), Image.new("RGB", (400, 300), (40, 40, 50))
    draw = ImageDraw.Draw(photo)
    draw.ellipse((40, 10, 330, 290), fill=(220, 220, 210))
    if tray:
        photo.paste(tray.resize(photo.size))
    for x, y in rng.uniform(-22, 22, (5, 2)):
        draw.line((200, 150, 200 + x, 150 + y), fill=(50, 40, 30), width=3)
    return photo


def table_of(folder, photos, **columns):
    folder.mkdir(exist_ok=True)
    for name, photo in photos.items():
        photo.save(folder / name, quality=70, compress_level=1, exif=photo.info.get("exif", b""))
    pd.DataFrame({"image": list(photos), "species": "Culex", **columns}).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"
