"""MLflow runs: one for a study, under it one for each variant, control or trial, and under those one for each fit."""

import math
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from mozzie.experiments.mlflow_store import connect
from mozzie.terminal import warn

STUDY = "study"  # The key of the study's own run.

_PATIENCE_SECONDS = 900
_RETRY_SECONDS = 2


def _patiently[**Arguments, Result](call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Waits for a server that is away, as during its restart."""

    @wraps(call)
    def patient(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        deadline = None
        while True:
            try:
                return call(*arguments, **options)
            except MlflowException as error:
                if "API request to" not in error.message or (deadline and time.monotonic() > deadline):
                    raise
                if not deadline:
                    warn(f"MLflow's server does not answer. Waiting for up to {_PATIENCE_SECONDS // 60} minutes.")
                deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
                time.sleep(_RETRY_SECONDS)

    return patient


class Runs:
    """The runs of one study. Each has a key, so a resumed study finds its runs again instead of adding twins."""

    def __init__(self, experiment: str, study_id: str, name: str, tags: Mapping[str, str]) -> None:
        self.client, self._experiment_id = connect(experiment)
        self._tags = {**tags, **code_version(), "mozzie.study": study_id}
        self._ids: dict[str, str] = {}
        for run in self._search(f"tags.`mozzie.study` = '{study_id}'"):
            self._ids[run.data.tags["mozzie.key"]] = run.info.run_id
            # The study's lock is ours, so whatever ran this has died.
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
        self.start(STUDY, name, {}, None)

    @_patiently
    def start(self, key: str, name: str, params: Mapping[str, object], parent: str | None = STUDY) -> str:
        if key in self._ids:
            self.client.update_run(self._ids[key], status="RUNNING")
        else:
            tags = {**self._tags, "mozzie.key": key} | ({"mlflow.parentRunId": self._ids[parent]} if parent else {})
            self._ids[key] = self.client.create_run(self._experiment_id, tags=tags, run_name=name).info.run_id
        self.client.log_batch(self._ids[key], params=_params(params))
        return self._ids[key]

    @_patiently
    def finish(self, key: str, metrics: Mapping[str, float] | None = None, status: str = "FINISHED") -> None:
        self.client.log_batch(self._ids[key], _metrics(metrics or {}))
        self.client.set_terminated(self._ids[key], status)

    @_patiently
    def tag(self, key: str, name: str, value: str) -> None:
        self.client.set_tag(self._ids[key], name, value[:4000])

    @_patiently
    def attach(self, key: str, files: Iterable[Path]) -> None:
        for path in files:
            self.client.log_artifact(self._ids[key], str(path))

    def id_of(self, key: str) -> str:
        return self._ids[key]

    def close(self, failed: bool) -> None:
        self.client.set_terminated(self._ids[STUDY], "FAILED" if failed else "FINISHED")

    def _search(self, query: str) -> list[Run]:
        runs: list[Run] = []
        token = None
        while True:
            page = self.client.search_runs([self._experiment_id], query, page_token=token)
            runs += page
            if not (token := page.token):
                return runs


def log_run(
    experiment: str, name: str, params: Mapping[str, Any], metrics: Mapping[str, float], artifacts: Iterable[Path]
) -> None:
    """Record a finished piece of work that belongs to no study."""
    client, experiment_id = connect(experiment)
    run_id = client.create_run(experiment_id, tags=code_version(), run_name=name).info.run_id
    client.log_batch(run_id, _metrics(metrics), _params(params))
    for path in artifacts:
        client.log_artifact(run_id, str(path))
    client.set_terminated(run_id)


@cache
def code_version() -> dict[str, str]:
    """mozzie's version, and its commit where it runs from a checkout."""
    tags = {"mozzie.version": version("mozzie")}
    root = Path(__file__).resolve().parents[1]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        tags["mlflow.source.git.commit"] = subprocess.run(
            command, cwd=root, capture_output=True, text=True
        ).stdout.strip()
    return tags


def _name(text: str) -> str:
    """A key that MLflow accepts on every system, whatever a class or task is called."""
    return re.sub(r"[^\w\-. ]|^\.", "_", text)[:240]


def _params(params: Mapping[str, object]) -> list[Param]:
    named = {_name(key): str(value)[:5000] for key, value in params.items()}
    return [Param(key, value) for key, value in named.items()]


def _metrics(metrics: Mapping[str, float]) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(_name(key), float(value), now, 0) for key, value in metrics.items() if math.isfinite(value)]
