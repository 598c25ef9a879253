"""`export`."""

import json
import tempfile
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from mozzie.config.components import Component
from mozzie.config.loading import load_experiment, require_known
from mozzie.detection.detector_card import GRAPH as DETECTOR_GRAPH
from mozzie.detection.detector_card import INFO as DETECTOR_CARD
from mozzie.errors import InputError, StudyError
from mozzie.experiments.exports import app
from mozzie.experiments.job import HOLDOUT
from mozzie.experiments.subprocesses import run_in_subprocess
from mozzie.files import atomic
from mozzie.outputs import replacing
from mozzie.serving.card import CARD, GRAPH, NOVELTY, Card, find_model, read_card
from mozzie.tables.reading import read_table
from mozzie.terminal import say

MANIFEST = "export.json"
_FILES = {
    "onnx": [GRAPH, DETECTOR_GRAPH, NOVELTY],
    "litert": ["classifier.tflite", "classifier_small.tflite", "detector.tflite", NOVELTY],
    "vectorcam": [app.DETECTOR, *(name for name, _ in app.CLASSIFIERS.values())],
}


class ExportRequest(BaseModel):
    model: Path
    network: Component | None
    format: str
    data: Path
    checked_on: str


def export(
    model: str | Path,
    out: str | Path,
    *,
    format: str = "onnx",
    data: str | Path | None = None,
    experiment: str | Path | None = None,
) -> pd.DataFrame:
    """Write the exported files and `export.json` to `out`, and return how each file agrees with the trained model.

    They are compared on `data`, or else on the run's hold-out. If one disagrees, nothing is written. A network of your
    own is built from the `experiment` file, as a model folder runs no code.
    """
    folder, out = find_model(Path(model)).resolve(), Path(out)
    card = read_card(folder)
    require_known("format", [format], _FILES)
    if out.is_file() or (out / CARD).exists() or (out / DETECTOR_CARD).exists():
        raise InputError(f"{out} is a file, or the folder of a model or detector. Choose another --out.")
    if data and not Path(data).exists():
        raise InputError(f"There is no file or folder {data}.")
    if format != "onnx" and card.media != "photos":
        raise InputError("A video model exports as onnx only. The formats for phones are for photo models.")
    if format == "vectorcam":
        app.require_fit(card)
    network = _own_network(card, experiment)
    if format != "onnx":
        say("LiteRT's converter has an environment of its own. The first export downloads it, about 3 GB.")
        if card.settings["network"] == "foundation":
            say("This model is large for a phone. `mozzie train --variant distilled` makes a small one from it.")

    with replacing(out / name for name in (*_FILES[format], MANIFEST)), tempfile.TemporaryDirectory() as name:
        made = Path(name) / "made"
        made.mkdir()
        samples, checked_on = (Path(data), "given samples") if data else _own_samples(folder, card.media, Path(name))
        request = ExportRequest(
            model=folder, network=network, format=format, data=samples.resolve(), checked_on=checked_on
        )
        run_in_subprocess("mozzie.experiments.exports.worker", request, made, "Exporting")
        checks = pd.DataFrame(json.loads((made / MANIFEST).read_bytes())["checks"])
        say(f"Against the trained model, on {checked_on}:\n{checks.round(5).to_string(index=False, na_rep='')}")
        if not checks["passed"].all():
            failed = ", ".join(checks.loc[~checks["passed"], "file"])
            raise StudyError(f"Nothing was exported: the trained model answers otherwise than {failed}.")
        for file in made.iterdir():
            with atomic(out / file.name) as draft:
                file.copy(draft)
    marks = f" The model is marked: {'; '.join(card.marks)}." if card.marks else ""
    say(f"Files: {out}.{marks}{'' if format == 'onnx' else ' They have not been tried on a phone.'}")
    return checks


def _own_network(card: Card, experiment: str | Path | None) -> Component | None:
    if isinstance(stored := card.settings["network"], str):
        return None
    if not experiment:
        raise InputError("This model's network is not one of mozzie's. Pass --experiment with the file that names it.")
    loaded = load_experiment(experiment, card.provenance["profile"])
    variant = loaded.settings.get(card.provenance["variant"], loaded.base)
    if not isinstance(variant.network, Component) or variant.network.class_path != stored["class_path"]:
        raise InputError(f"{experiment} does not give {card.provenance['variant']} the network that this model has.")
    return variant.network


def _own_samples(folder: Path, media: str, scratch: Path) -> tuple[Path, str]:
    holdout = folder.parent / HOLDOUT
    if holdout.exists() and all((holdout.parent / path).exists() for path in read_table(holdout).iloc[:, 0]):
        return holdout, "the run's hold-out"
    from mozzie.simulate.photos import simulate_photos
    from mozzie.simulate.videos import simulate_videos

    say("The run's hold-out is not beside the model, so simulated samples stand in. Pass --data for a better check.")
    if media == "photos":
        return simulate_photos(scratch / "simulated", specimens=30), "simulated samples"
    return simulate_videos(scratch / "simulated", cohorts_per_class=1), "simulated samples"
