"""Decodes photos to upright 8-bit RGB."""

import logging
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mozzie.errors import InputError

MAX_PIXELS = 300_000_000

# Named, so that no file reaches a decoder that starts another program (EPS).
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF", "AVIF")
_TURNED_ON_ITS_SIDE = (5, 6, 7, 8)
_TIME = re.compile(r"(?<!\d)(20\d\d)[:/-]?(\d\d)[:/-]?(\d\d)(?:[ _T-]| at )?(\d\d)[:.-]?(\d\d)[:.-]?(\d\d)")


class Shot(NamedTuple):
    pixels: NDArray[np.uint8]
    camera: str
    time: datetime | None


def read_photo(path: Path, min_side: int | None = None) -> NDArray[np.uint8]:
    """The upright photo, [height, width, 3]. With `min_side`, it may be reduced while its shorter side is that long."""
    with _opened(path) as image:
        return _upright(image, min_side)


def read_shot(path: Path, min_side: int | None = None) -> Shot:
    """The photo as `read_photo` gives it, with its camera and time. Where EXIF has no time, the file's name may."""
    with _opened(path) as image:
        exif, tags = image.getexif(), ExifTags.Base
        details = exif.get_ifd(ExifTags.IFD.Exif)
        camera = repr((exif.get(tags.Make), exif.get(tags.Model), details.get(tags.BodySerialNumber)))
        stamps = [details.get(tags.DateTimeOriginal), exif.get(tags.DateTimeOriginal), path.stem]
        if tags.Model in exif:  # With no camera, this is only when some program saved the file.
            stamps.append(exif.get(tags.DateTime))
        return Shot(_upright(image, min_side), camera, next(filter(None, map(_time_in, stamps)), None))


def _time_in(stamp: object) -> datetime | None:
    if match := _TIME.search(str(stamp)):
        with suppress(ValueError):
            return datetime.strptime("".join(match.groups()), "%Y%m%d%H%M%S")
    return None


def _upright(image: Image.Image, min_side: int | None) -> NDArray[np.uint8]:
    if min_side:
        image.draft(None, (min_side, min_side))
    ImageOps.exif_transpose(image, in_place=True)
    return np.array(_as_rgb(image))


def photo_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header."""
    return photo_header(path)[0]


def photo_header(path: Path) -> tuple[tuple[int, int], int]:
    """The upright width and height, and the EXIF orientation (1 to 8) that makes the stored pixels upright."""
    with _opened(path) as image:
        width, height = image.size
        tag = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = int(tag) if tag in range(1, 9) else 1
        # Pillow's TIFF reader has swapped the sides already.
        turned = image.format != "TIFF" and orientation in _TURNED_ON_ITS_SIDE
        return (height, width) if turned else (width, height), orientation


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float32)
        # Microscope cameras store 12 bits in 16, which on the full scale would be all but black.
        scales = (1, 255, 65535) if image.mode == "F" else (255, 4095, 65535)
        white = next((scale for scale in scales if values.max() <= scale), values.max())
        image = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


@cache
def _set_up_pillow() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False)
    if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit refuses a 200 MP phone photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)  # It logs the faults that it also raises.


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    _set_up_pillow()
    if not path.is_file():
        raise InputError(f"Cannot read the photo {path}: no such file.")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"The photo {path} is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"Cannot read the photo {path}: it is not JPEG, PNG, TIFF, WebP, HEIC, AVIF or BMP."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, struct.error) as error:
        raise InputError(f"Cannot read the photo {path}: {str(error).strip().rstrip('.')}.") from error
