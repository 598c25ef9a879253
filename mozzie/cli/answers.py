"""Commands that use a trained model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Data, Model, Out, Set, names_in, overrides_of
from mozzie.errors import InputError


def predict(
    model: Model,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or a table.")],
    out: Annotated[Path, Option(help="The table to write.")],
    per: Annotated[str, Option(help="A row per file, specimen, insect or frame.")] = "file",
    detect: Annotated[bool, Option("--detect", help="Use the detector even where the table has boxes.")] = False,
    detector: Annotated[Path | None, Option(help="A detector's folder, in place of the model's own.")] = None,
    counts: Annotated[Path | None, Option(help="Also write counts by class to this table.")] = None,
    count_by: Annotated[str, Option(metavar="C1,C2", help="Also count by these: site,date:week or date:month.")] = "",
    verified: Annotated[Path | None, Option(help="Experts' labels for a random sample, to correct the counts.")] = None,
    annotate: Annotated[Path | None, Option(help="A folder for photos with their answers drawn on.")] = None,
    assignments: Set = None,
) -> None:
    """Answer for new photos or videos."""
    options = {"per": per, "detect": detect, "detector": detector, "annotate": annotate}
    options |= {"counts": counts, "count_by": names_in(count_by), "verified": verified}
    mozzie.predict(model, inputs, out, overrides=overrides_of(assignments), **options)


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
        model, data, out, against=against, prompts=prompts, keep_seen=keep_seen, overrides=overrides_of(assignments)
    )
