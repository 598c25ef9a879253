"""`ablate`: an experiment's variants, on the same folds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mozzie.config.loading import load_experiment, require_applicable, require_known
from mozzie.experiments.datasets import Data
from mozzie.experiments.study.outputs import write_outputs
from mozzie.experiments.study.study import Engines, open_study
from mozzie.experiments.study.variants import run_variants
from mozzie.terminal import say


def ablate(
    experiment: str | Path,
    data: Data,
    out: str | Path,
    *,
    only: Sequence[str] = (),
    profile: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    storage: str | None = None,
) -> pd.DataFrame:
    """Cross-validate the variants, write the run folder `out`, and return the table of `results.csv`.

    The same call again goes on where the last one stopped.
    """
    loaded = load_experiment(experiment, profile, overrides)
    require_known("variant", only, loaded.variants)
    lacking = [name for name, settings in loaded.settings.items() if settings.warm_start and not settings.first_set]
    skipped = [name for name in loaded.variants if name in (*loaded.skip, *lacking)]
    names = [name for name in loaded.variants if (name in only if only else name not in skipped)]
    require_applicable(loaded, names)
    with open_study(loaded, data, Path(out), Engines(workers, ray, storage)) as study:
        if skipped and not only:
            say(f"Left out unless --only names them: {', '.join(skipped)}.")
        if not only:
            study.compared_detectors = loaded.base.compare_detectors
        reference = "full" if "full" in (*names, *study.folder.record["variants"]) else names[0]
        whole = run_variants(study, names, featured=[reference])
        return write_outputs(study, whole, reference).results
