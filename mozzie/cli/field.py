"""Commands that put a model before people with no terminal."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import Model, Out, Set, overrides_of


def review(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model folder. With no INPUT, a run folder.")],
    out: Out,
    inputs: Annotated[list[str] | None, Argument(metavar="[INPUT...]", help="Photos, folders or a table.")] = None,
    budget: Annotated[int, Option(help="How many photos to show.")] = 50,
    random: Annotated[bool, Option("--random", help="Draw a random sample, for `predict --verified`.")] = False,
    seed: Annotated[int, Option(min=0, help="Another seed draws another sample.")] = 0,
    data: Annotated[list[Path] | None, Option(help="The training table, for examples. Repeatable.")] = None,
    assignments: Set = None,
) -> None:
    """Write a page on which an expert labels the photos that teach most, or checks a run's doubtful labels."""
    options = {"budget": budget, "random": random, "seed": seed, "data": data or ()}
    mozzie.review(model, inputs or (), out, overrides=overrides_of(assignments), **options)


def serve(
    model: Model,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[str | None, Option(envvar="MOZZIE_TOKEN", help="A secret that each request must send.")] = None,
) -> None:
    """Answer for photos on a web page, and at POST /predict."""
    mozzie.serve(model, host=host, port=port, token=token)
