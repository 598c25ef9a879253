"""The command line. Each command calls the Python function of the same name, and imports only when it runs."""

import sys
from enum import StrEnum
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import mozzie
from mozzie.environment import collect_garbage_rarely
from mozzie.errors import InputError, StudyError

app = typer.Typer(
    help="Mosquito imaging experiments: photos (vectorbrain) and videos (dengue).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Media(StrEnum):
    photos = "photos"
    videos = "videos"


Experiment = Annotated[str, Argument(metavar="EXPERIMENT", help="vectorbrain, dengue, or a YAML file.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A label table, or a folder with a subfolder per class.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
Out = Annotated[Path, Option(help="The folder to write.")]
Profile = Annotated[str | None, Option(help="quick, short (for photos), best (the default) or paper.")]
Variant = Annotated[str | None, Option(help="A variant other than the profile's own.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Workers = Annotated[int | None, Option(help="How many fits run side by side.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the fits on this Ray cluster.")]
Storage = Annotated[str | None, Option(metavar="URL", envvar="MOZZIE_STORAGE", help="A database for the Optuna study.")]


@app.command()
def simulate(
    media: Media,
    out: Path,
    seed: Annotated[int, Option(min=0)] = 0,
    scenario: Annotated[str | None, Option(help="For videos: position (the default), motion or null.")] = None,
) -> None:
    """Write simulated photos or videos, and OUT/labels.csv."""
    if media == Media.photos and scenario:
        raise InputError("Only videos have scenarios.")
    options = {"scenario": scenario} if scenario else {}
    print(getattr(mozzie, f"simulate_{media}")(out, seed=seed, **options))


@app.command()
def check(
    data: Data,
    experiment: Annotated[str | None, Option(help="Read the data as this experiment does.")] = None,
    assignments: Set = None,
) -> None:
    """Audit a data set. Trains nothing."""
    audit = mozzie.check(data, experiment=experiment, overrides=_overrides(assignments))
    print(audit.render())
    if audit.unreadable:
        raise InputError(f"{audit.unreadable:,} of the files cannot be read, which would stop a run.")


@app.command()
def train(
    experiment: Experiment,
    data: Data,
    out: Out,
    variant: Variant = None,
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
) -> None:
    """Cross-validate one variant, and write a model to OUT/model."""
    engines = {"workers": workers, "ray": ray, "storage": storage}
    mozzie.train(experiment, data, out, variant=variant, profile=profile, overrides=_overrides(assignments), **engines)


@app.command()
def ablate(
    experiment: Experiment,
    data: Data,
    out: Out,
    only: Annotated[str, Option(metavar="V1,V2", help="Run these variants.")] = "",
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
) -> None:
    """Compare an experiment's variants on the same folds."""
    engines = {"workers": workers, "ray": ray, "storage": storage}
    mozzie.ablate(
        experiment, data, out, only=_names(only), profile=profile, overrides=_overrides(assignments), **engines
    )


@app.command()
def tune(
    experiment: Experiment,
    data: Data,
    out: Out,
    trials: Annotated[int, Option(help="How many trials the study ends with.")] = 20,
    variant: Variant = None,
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
) -> None:
    """Search for better settings, and write them to OUT/best.yaml."""
    options = {"trials": trials, "variant": variant, "workers": workers, "ray": ray, "storage": storage}
    mozzie.tune(experiment, data, out, profile=profile, overrides=_overrides(assignments), **options)


@app.command()
def detector(
    data: Annotated[Path, Argument(metavar="DATA", help="A table with boxes, a YOLO folder, or videos.")],
    out: Out,
    profile: Profile = None,
    compare: Annotated[str, Option(metavar="M1,M2", help="Also train these models, for a table.")] = "",
    assignments: Set = None,
) -> None:
    """Train a YOLO detector."""
    mozzie.detector(data, out, profile=profile, compare=_names(compare), overrides=_overrides(assignments))


@app.command()
def predict(
    model: Model,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or a table.")],
    out: Annotated[Path, Option(help="The table to write.")],
    per: Annotated[str, Option(help="A row per file, specimen or frame.")] = "file",
    detect: Annotated[bool, Option("--detect", help="Use the detector even where the table has boxes.")] = False,
    counts: Annotated[Path | None, Option(help="Also write counts by class to this table.")] = None,
    count_by: Annotated[str, Option(metavar="C1,C2", help="Count by these columns of the input too.")] = "",
    annotate: Annotated[Path | None, Option(help="A folder for photos with their answers drawn on.")] = None,
    assignments: Set = None,
) -> None:
    """Answer for new photos or videos."""
    options = {"per": per, "detect": detect, "counts": counts, "count_by": _names(count_by), "annotate": annotate}
    mozzie.predict(model, inputs, out, overrides=_overrides(assignments), **options)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    out: Out,
    against: Annotated[Path | None, Option(help="Another model, for a paired verdict.")] = None,
    prompt: Annotated[list[str] | None, Option(metavar="CLASS=TEXT", help="Try another prompt. Repeatable.")] = None,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Also score what the model was trained on.")] = False,
    assignments: Set = None,
) -> None:
    """Score a model's whole pipeline on new labelled data."""
    if any("=" not in each for each in prompt or ()):
        raise InputError("--prompt takes CLASS=TEXT.")
    prompts = dict(each.split("=", 1) for each in prompt or ())
    mozzie.evaluate(
        model, data, out, against=against, prompts=prompts, keep_seen=keep_seen, overrides=_overrides(assignments)
    )


@app.command()
def export(
    model: Model,
    out: Out,
    format: Annotated[str, Option(help="onnx, litert or vectorcam.")] = "onnx",
    data: Annotated[Path | None, Option(help="Check the export on these samples, not on the run's hold-out.")] = None,
) -> None:
    """Export a model, and check the exported files against it."""
    mozzie.export(model, out, format=format, data=data)


@app.command()
def track(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Files or folders.")],
    out: Out,
    detector: Annotated[Path | None, Option(help="A detector to use, in place of learning one.")] = None,
    method: Annotated[str, Option(help="detector, or motion, which is faster but loses resting animals.")] = "detector",
    scale: Annotated[float | None, Option(help="Millimetres per pixel.")] = None,
    frame_rate: Annotated[float | None, Option(help="Frames a second, in place of the file's.")] = None,
    overlay: Annotated[bool, Option(help="Write a video with the tracks drawn on.")] = True,
) -> None:
    """Link the animals in videos into tracks, and measure their movement."""
    mozzie.track(videos, out, detector=detector, method=method, scale=scale, frame_rate=frame_rate, overlay=overlay)


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Open MLflow's UI on this machine."""
    mozzie.ui(port)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 2 for a fault in the input or the call, and 1 for anything else."""
    collect_garbage_rarely()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may not fit the terminal's encoding.
    try:
        app(arguments, prog_name="mozzie")
    except Exception as error:
        import traceback

        from mozzie.files import is_disk_full
        from mozzie.terminal import say

        is_ours = isinstance(error, InputError | PermissionError | NotADirectoryError | FileExistsError)
        if is_disk_full(error):
            say("Error: the disk is full. Free some space and run the same command again; finished work is kept.")
        elif is_ours or isinstance(error, StudyError):
            say(f"Error: {error}")
        else:
            say(traceback.format_exc())
        sys.exit(2 if is_ours else 1)


def _overrides(assignments: list[str] | None) -> dict[str, Any]:
    if not assignments:
        return {}
    from mozzie.config.loading import parse_assignments

    return parse_assignments(assignments)


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
