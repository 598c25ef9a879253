"""Reads boxes, given by centre or by corner and in fractions or pixels, as fractions of the upright photo."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mozzie.config.data import BOX_COLUMNS
from mozzie.errors import InputError
from mozzie.media.photos import photo_header
from mozzie.tables.columns import Columns

_FORMS = (BOX_COLUMNS, ["left", "top", "right", "bottom"], ["left", "top", "w", "h"])
_OVERHANG = 0.1  # How far a box may reach past the photo's edge, as a fraction, and be trimmed.
STORED_HINT = " If it was drawn without the photo's EXIF rotation, set boxes_on=stored."
type Numbers = NDArray[np.float64]


def read_boxes(columns: Columns, paths: pd.Series[str], *, stored: bool, strict: bool) -> Numbers:
    """[rows, 4] of cx, cy, w, h, NaN for none. `stored` boxes were drawn before EXIF turned the photo.

    Unless `strict`, a pixel box on a photo that cannot be read is NaN too.
    """
    form = _form(columns)
    if form is None:
        return np.full((len(paths), 4), np.nan)
    given = np.column_stack([_numbers(columns, name) for name in form])
    given[(given == 0).all(axis=1)] = np.nan  # How some programs write "no box".
    absent = np.isnan(given)
    _refuse(columns, absent != absent[:, :1], "the box lacks some of its four numbers.")
    size = given[:, 2:] - given[:, :2] if "right" in form else given[:, 2:]
    centre = given[:, :2] if "cx" in form else given[:, :2] + size / 2
    _refuse(columns, size <= 0, "the box has no width or no height.")

    in_pixels = size.max(axis=1) > 1 + 2 * _OVERHANG
    sides, orientations = _headers(columns, paths, in_pixels | (stored & ~absent[:, 0]), strict)
    if in_pixels.any():
        _refuse_other_units(columns, form, given, in_pixels, sides)
        sides = _drawn_on(columns, form, size, sides, orientations, stored)
        scale = np.where(in_pixels[:, None], sides, 1)
        centre, size = centre / scale, size / scale
    if stored:
        centre, size = _turned_upright(centre, size, orientations)

    low, high = centre - size / 2, centre + size / 2
    hint = "" if stored else STORED_HINT
    _refuse(columns, lies_outside(low, high), f"the box ({', '.join(form)}) lies outside the photo.{hint}")
    over = (low < -1e-4) | (high > 1 + 1e-4)
    low, high = low.clip(0, 1), high.clip(0, 1)
    return np.hstack([np.where(over, (low + high) / 2, centre), np.where(over, high - low, size)])


def lies_outside(low: Numbers, high: Numbers) -> NDArray[np.bool_]:
    """For a box's edges, as fractions, whether it reaches too far past the photo to be trimmed."""
    return (low < -_OVERHANG) | (high > 1 + _OVERHANG) | (low + high <= 0) | (low + high >= 2)


def stated_turned(stated: Numbers, sides: Numbers) -> NDArray[np.bool_]:
    """Whether a stated width and height are those of the picture on its side."""
    return np.asarray((np.diff(stated) * np.diff(sides) < 0)[..., 0])


def other_way_up(stored: bool) -> str:
    other = "upright" if stored else "stored"
    return f"the stated image size is that of the {other} photo. Set boxes_on={other}."


def box_form(columns: Columns) -> list[str] | None:
    """The four columns that hold boxes."""
    return next((form for form in _FORMS if all(map(columns.has, form))), None)


def _form(columns: Columns) -> list[str] | None:
    if complete := box_form(columns):
        return complete
    for x, y in ("x", "y"), ("bbox_x", "bbox_y"):
        if all(columns.has(name) for name in (x, y, "w", "h")):
            raise InputError(
                f"{columns.path}: {x} and {y} could be a box's centre or its corner. "
                f"Map them: columns.cx={x} and columns.cy={y}, or columns.left={x} and columns.top={y}."
            )
    for form in _FORMS:
        if len(lacking := [name for name in form if not columns.has(name)]) == 1:
            raise columns.lacking(lacking[0])
    return None


def _numbers(columns: Columns, name: str) -> Numbers:
    cells = columns.text(name)
    text = cells.str.replace(",", ".").str.replace("\u2212", "-").str.replace(r"\s*(px|%)$", "", regex=True)
    valid = text.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
    others = cells[~valid]
    if len(wrong := others[~columns.is_blank(others)]):
        raise columns.fault(wrong.index, f"'{wrong.iloc[0]}' under '{columns.headers(name)[0]}' is not a number.")
    values = text.where(valid, "nan").to_numpy(dtype=object).astype(float)
    return np.where(cells.str.endswith("%"), values / 100, values)


def _headers(
    columns: Columns, paths: pd.Series[str], needed: NDArray[np.bool_], strict: bool
) -> tuple[Numbers, NDArray[np.int64]]:
    """Each needed photo's upright sides and EXIF orientation."""
    sides, orientations = np.full((len(paths), 2), np.nan), np.ones(len(paths), dtype=np.int64)
    header_of = cache(photo_header)  # A photo may have hundreds of boxes.
    for position, path in zip(np.flatnonzero(needed).tolist(), paths[needed].tolist(), strict=True):
        try:
            sides[position], orientations[position] = header_of(Path(path))
        except InputError as error:
            if strict:
                raise columns.fault([paths.index[position]], str(error)) from error
    return sides, orientations


def _drawn_on(
    columns: Columns, form: list[str], size: Numbers, upright: Numbers, orientations: NDArray[np.int64], stored: bool
) -> Numbers:
    """The sides of the picture that pixel boxes refer to. The table's word counts, as photos get resized."""
    on_its_side = orientations >= 5
    sides = np.where((stored & on_its_side)[:, None], upright[:, ::-1], upright)
    names = ["image_width", "image_height"]
    if "right" in form and not all(map(columns.has, names)) and all(map(columns.has, ("width", "height"))):
        # Beside corners, as in TensorFlow's tables, these are the photo's, unless they are those of the box.
        names = ["width", "height"]
    if not all(map(columns.has, names)):
        return sides
    stated = np.column_stack([_numbers(columns, name) for name in names])
    if names[0] == "width" and np.nanmedian(np.abs(stated - size)) <= 1.5:
        return sides
    _refuse(columns, on_its_side & stated_turned(stated, sides), other_way_up(stored))
    return np.where(stated > 0, stated, sides)


def _refuse_other_units(
    columns: Columns, form: list[str], given: Numbers, in_pixels: NDArray[np.bool_], sides: Numbers
) -> None:
    pixels = given[in_pixels]
    if len(pixels) >= 5 and pixels.max() <= 100 and (sides[in_pixels] >= 300).all():
        raise InputError(f"{columns.path}: every box lies within 100 pixels of the corner. For percentages, add %.")
    cells = [columns.text(name) for name in form]
    grouped = np.column_stack([column.str.fullmatch("[1-9][0-9]?[.,][0-9]{3}") for column in cells])
    if (pixels[~grouped[in_pixels]] % 1 == 0).all():
        _refuse(columns, grouped, "the box seems to have a thousands separator. Write 1301, not 1,301.")


def _turned_upright(centre: Numbers, size: Numbers, orientations: NDArray[np.int64]) -> tuple[Numbers, Numbers]:
    swapped = (orientations >= 5)[:, None]
    centre, size = np.where(swapped, centre[:, ::-1], centre), np.where(swapped, size[:, ::-1], size)
    mirrored = np.column_stack([np.isin(orientations, (2, 3, 6, 7)), np.isin(orientations, (3, 4, 7, 8))])
    return np.where(mirrored, 1 - centre, centre), size


def _refuse(columns: Columns, faulty: NDArray[np.bool_], cause: str) -> None:
    """Stop at the first row with a fault. `faulty` has one value a row, or several."""
    if faulty.any():
        raise columns.fault(columns.table.index[np.unique(np.nonzero(faulty)[0])], cause)
