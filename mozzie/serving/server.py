"""`serve`: a page and POST /predict, on the code behind `predict`."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Query, UploadFile
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from mozzie.errors import InputError
from mozzie.media.photos import read_photo
from mozzie.pages.assembly import assemble, embedded
from mozzie.parallel import cores
from mozzie.serving.access import Gate, require_protection
from mozzie.serving.answers import Answers, Row
from mozzie.serving.counts import count_rows
from mozzie.serving.items import Item, readable
from mozzie.serving.model import Model
from mozzie.serving.observation import Observation
from mozzie.terminal import say

PHOTO_BYTES, REQUEST_BYTES, REQUEST_PHOTOS = 50_000_000, 250_000_000, 1000
_HELD_ROWS = 20_000
_PREVIEW_SIDES = {"file": 640, "insect": 1280}
_LIMITS = f"A photo may have {PHOTO_BYTES // 10**6} MB. Photos are not kept."

type Unit = Literal["file", "insect"]


class Reply(BaseModel):
    rows: list[Row] = Field(description="The rows of `mozzie predict`, for the whole batch.")
    counts: list[Row] = Field(description="The rows of its --counts.")
    notes: list[str] = Field(description="What it would say about the batch.")
    photo_of_row: list[int] = Field(description="Each row's photo, counted from 0. Names may repeat.")
    previews: list[str] = Field(description="If asked for, this request's photos as data addresses; blank if damaged.")


class _Seen(NamedTuple):
    photo: int
    observation: Observation


class _Batches:
    """What the model saw in batches that come in parts, without the pictures. The longest idle are forgotten."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, Unit], list[_Seen]] = {}
        self._lock = threading.Lock()

    def first(self, key: tuple[str, Unit], photos: int) -> list[_Seen]:
        held = self._held.get(key, [])
        if photos > (held[-1].photo + 1 if held else 0):
            raise HTTPException(410, "The earlier part of this batch is forgotten. Send it again.")
        return [seen for seen in held if seen.photo < photos]

    def keep(self, key: tuple[str, Unit], batch: list[_Seen]) -> None:
        if len(batch) > _HELD_ROWS:
            raise HTTPException(413, f"A batch may have {_HELD_ROWS:,} rows. Start another.")
        with self._lock:
            self._held.pop(key, None)
            self._held[key] = batch
            while sum(map(len, self._held.values())) > _HELD_ROWS:
                del self._held[next(iter(self._held))]


def serve(model: str | Path, *, host: str = "127.0.0.1", port: int = 8000, token: str | None = None) -> None:
    """Answer until interrupted. Port 0 takes a free one. Any `host` but loopback needs a `token`."""
    require_protection(host, token)
    app = make_app(Model(model), token)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {name}:{port}: {error}. Choose another --port or --host.") from error
    with listener:
        say(f"Open http://{name}:{listener.getsockname()[1]}/ in a browser. Ctrl+C stops the server.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])


def make_app(model: Model, token: str | None = None) -> FastAPI:
    card = model.card
    if card.media != "photos":
        raise InputError("`serve` takes a model of photos. For videos, use `mozzie predict`.")
    app = FastAPI(
        title="mozzie",
        version=version("mozzie"),
        description=f"A request may hold {REQUEST_PHOTOS:,} photos and {REQUEST_BYTES // 10**6} MB. {_LIMITS}",
        max_body_size=REQUEST_BYTES,
        form_limits={"max_files": REQUEST_PHOTOS, "max_fields": 0},
        # These two pages would load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(Gate, token=token)
    units = ["file"] * bool(card.tasks) + ["insect"] * card.has_detector
    about = {"tasks": [task.name for task in card.tasks], "marks": card.marks, "units": units}
    page = assemble("serve", about | {"limits": _LIMITS, "photo_bytes": PHOTO_BYTES})
    # One pool for all clients, so that only a photo per core is in memory.
    pool, batches = ThreadPoolExecutor(cores()), _Batches()

    @app.get("/", include_in_schema=False)
    def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    @app.post("/predict", dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])
    def predict(
        files: list[UploadFile],
        per: Unit = "file",
        counts: bool = True,
        previews: bool = False,
        batch: Annotated[str, Query(max_length=64, description="A random name, to send a batch in parts.")] = "",
        after: Annotated[int, Query(ge=0, description="How many photos of that batch were sent before.")] = 0,
    ) -> Reply:
        """Answer for a batch of photos. One that is damaged or too large gets the status `unreadable`."""
        per = per if card.tasks else "insect"
        if per not in units:
            raise HTTPException(422, "This model has no detector, so it cannot answer per insect.")
        seen = batches.first((batch, per), after)
        looks = list(pool.map(lambda upload: _look(model, upload, per, previews), files))
        seen += [_Seen(photo, each) for photo, (found, _) in enumerate(looks, after) for each in found]
        if batch:
            batches.keep((batch, per), seen)
        answers = Answers((each.observation for each in seen), card, per)
        rows = list(answers)
        lines = count_rows(rows, card, per=per) if counts else []
        return Reply(
            rows=[{name: _plain(row.get(name)) for name in answers.columns} for row in rows],
            counts=[{name: _plain(cell) for name, cell in line.items()} for line in lines],
            notes=answers.notes,
            photo_of_row=[each.photo for each in seen],
            previews=[preview for _, preview in looks if previews],
        )

    return app


def _look(model: Model, upload: UploadFile, per: Unit, with_preview: bool) -> tuple[list[Observation], str]:
    emptied = Item((upload.filename or "")[:255], b"")
    if (upload.size or 0) > PHOTO_BYTES:
        return [Observation(emptied, "unreadable", detail=f"It is over the limit of {PHOTO_BYTES // 10**6} MB.")], ""
    item, preview = emptied._replace(media=upload.file.read()), ""
    found = model.observe_insects([item]) if per == "insect" else [model.observe(item)]
    if with_preview and found[0].status != "unreadable":
        with readable(item) as path:
            assert isinstance(path, Path)
            preview = embedded(read_photo(path, _PREVIEW_SIDES[per]), _PREVIEW_SIDES[per])
    return [seen._replace(item=emptied, embeddings=None) for seen in found], preview


def _plain(cell: object) -> object:
    """As `predict` writes it."""
    return round(cell, 5) if isinstance(cell, float) else cell
