"""Commands that train and export."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mozzie
from mozzie.cli.options import (
    Experiment,
    Model,
    Out,
    Profile,
    Ray,
    Set,
    Storage,
    Variant,
    Workers,
    names_in,
    overrides_of,
)
from mozzie.environment import cache_dir


def _show_libraries(verbose: bool) -> bool:
    if verbose:
        os.environ["MOZZIE_VERBOSE"] = "1"
    return verbose


Tables = Annotated[list[Path], Argument(metavar="DATA...", help="Label tables or folders of classes, read as one set.")]
Verbose = Annotated[bool, Option("--verbose", callback=_show_libraries, help="Show what the libraries say.")]


def train(
    experiment: Experiment,
    data: Tables,
    out: Out,
    variant: Variant = None,
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
    verbose: Verbose = False,
) -> None:
    """Cross-validate one variant, and write a model to OUT/model."""
    engines = {"workers": workers, "ray": ray, "storage": storage}
    mozzie.train(
        experiment, data, out, variant=variant, profile=profile, overrides=overrides_of(assignments), **engines
    )


def ablate(
    experiment: Experiment,
    data: Tables,
    out: Out,
    only: Annotated[str, Option(metavar="V1,V2", help="Run these variants.")] = "",
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
    verbose: Verbose = False,
) -> None:
    """Compare an experiment's variants on the same folds."""
    engines = {"workers": workers, "ray": ray, "storage": storage}
    mozzie.ablate(
        experiment, data, out, only=names_in(only), profile=profile, overrides=overrides_of(assignments), **engines
    )


def tune(
    experiment: Experiment,
    data: Tables,
    out: Out,
    trials: Annotated[int, Option(help="How many trials the study ends with.")] = 20,
    variant: Variant = None,
    profile: Profile = None,
    assignments: Set = None,
    workers: Workers = None,
    ray: Ray = None,
    storage: Storage = None,
    verbose: Verbose = False,
) -> None:
    """Search for better settings, and write them to OUT/best.yaml."""
    options = {"trials": trials, "variant": variant, "workers": workers, "ray": ray, "storage": storage}
    mozzie.tune(experiment, data, out, profile=profile, overrides=overrides_of(assignments), **options)


def export(
    model: Model,
    out: Out,
    format: Annotated[str, Option(help="onnx, litert or vectorcam.")] = "onnx",
    data: Annotated[Path | None, Option(help="Check the export on these samples, not on the run's hold-out.")] = None,
    experiment: Annotated[Path | None, Option(help="The experiment file that names a network of your own.")] = None,
) -> None:
    """Export a model, and check the exported files against it."""
    mozzie.export(model, out, format=format, data=data, experiment=experiment)


def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Open MLflow's UI on this machine."""
    mozzie.ui(port)


def cache(clear: Annotated[bool, Option("--clear", help="Empty it.")] = False) -> None:
    """Show the cache's size, or clear it."""
    from mozzie import cache as store

    print(cache_dir(""))
    for name, gigabytes in store.usage(clear=clear).items():
        print(f"{name:<14}{gigabytes:8.2f} GB")
