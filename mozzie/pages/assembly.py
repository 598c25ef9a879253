"""Puts a page together as one file that can load nothing else."""

import base64
import hashlib
import io
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mozzie.detection.boxes import Picture

_TEMPLATES = Environment(loader=PackageLoader("mozzie.pages", "."), autoescape=True, undefined=StrictUndefined)


def assemble(name: str, content: object) -> str:
    """The page `name`. Its script finds `content` under that name, and sets users' text as text only."""
    style, *scripts = (
        files("mozzie.pages").joinpath(part).read_text(encoding="utf-8")
        for part in ("common.css", "common.js", f"{name}.js")
    )
    script = "\n".join(scripts)
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _TEMPLATES.get_template(f"{name}.html").render(content=content, style=style, script=script, allowed=allowed)


def embedded(picture: Picture, side: int, most_bytes: int = 400_000) -> str:
    """A JPEG as a data address. It is made from the pixels alone, so it holds no EXIF."""
    image = Image.fromarray(picture)
    while True:
        image.thumbnail((side, side))
        image.save(buffer := io.BytesIO(), "JPEG", quality=85)
        if buffer.tell() <= most_bytes:
            return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        side = max(image.size) * 4 // 5
