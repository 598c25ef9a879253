"""`export`."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from mozzie.config.loading import require_known
from mozzie.errors import InputError, StudyError
from mozzie.experiments.exports.app import require_fit
from mozzie.experiments.job import HOLDOUT
from mozzie.experiments.subprocesses import run_in_subprocess
from mozzie.files import atomic
from mozzie.serving.card import find_model, read_card
from mozzie.terminal import say

FORMATS = "onnx", "litert", "vectorcam"
MANIFEST = "export.json"


class ExportRequest(BaseModel):
    model: Path
    format: str
    data: Path
    checked_on: str


def export(model: str | Path, out: str | Path, *, format: str = "onnx", data: str | Path | None = None) -> pd.DataFrame:
    """Write the exported files and `export.json` to `out`, and return how each file agrees with the trained model.

    They are compared on `data`, or else on the run's hold-out. If one disagrees, nothing is written.
    """
    folder, out = find_model(Path(model)).resolve(), Path(out)
    card = read_card(folder)
    require_known("format", [format], FORMATS)
    if out.is_file() or out.resolve() == folder:
        raise InputError(f"{out} is a file or the model itself. Choose another --out.")
    if data and not Path(data).exists():
        raise InputError(f"There is no file or folder {data}.")
    if format != "onnx" and card.media != "photos":
        raise InputError("A video model exports as onnx only. The formats for phones are for photo models.")
    if format == "vectorcam":
        require_fit(card)
    if format != "onnx" and not find_spec("litert_torch"):
        install = "pip install -c constraints.txt -e '.[litert]'"
        raise InputError(f"The format {format} needs LiteRT. In mozzie's checkout, run: {install}")

    with tempfile.TemporaryDirectory() as name:
        made = Path(name) / "made"
        made.mkdir()
        samples, checked_on = (Path(data), "given samples") if data else _own_samples(folder, card.media, Path(name))
        order = ExportRequest(model=folder, format=format, data=samples.resolve(), checked_on=checked_on)
        run_in_subprocess("mozzie.experiments.exports.worker", order, made, "Exporting")
        checks = pd.DataFrame(json.loads((made / MANIFEST).read_bytes())["checks"])
        say(f"Against the trained model, on {checked_on}:\n{checks.round(5).to_string(index=False, na_rep='')}")
        if not checks["passed"].all():
            failed = ", ".join(checks.loc[~checks["passed"], "file"])
            raise StudyError(f"Nothing was exported: the trained model answers otherwise than {failed}.")
        for file in made.iterdir():
            with atomic(out / file.name) as draft:
                draft.write_bytes(file.read_bytes())
    marks = f" The model is marked: {'; '.join(card.marks)}." if card.marks else ""
    say(f"Files: {out}.{marks}{'' if format == 'onnx' else ' They have not been tried on a phone.'}")
    return checks


def _own_samples(folder: Path, media: str, scratch: Path) -> tuple[Path, str]:
    holdout = folder.parent / HOLDOUT
    if holdout.exists() and all(Path(path).exists() for path in pd.read_csv(holdout).iloc[:, 0]):
        return holdout, "the run's hold-out"
    from mozzie.simulate.photos import simulate_photos
    from mozzie.simulate.videos import simulate_videos

    say("The run's hold-out is not beside the model, so simulated samples stand in. Pass --data for a better check.")
    if media == "photos":
        return simulate_photos(scratch / "simulated", specimens=30), "simulated samples"
    return simulate_videos(scratch / "simulated", cohorts_per_class=1), "simulated samples"
