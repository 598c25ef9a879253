"""MLflow runs: a parent for each variant or trial, and a child for each of its folds."""

import math
import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from mozzie.errors import InputError
from mozzie.files import atomic, is_disk_full

_LOCAL = Path("mlruns")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(_LOCAL / 'mlflow.db').resolve().as_posix()}"


def connect(experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the id of the experiment, which is created if need be."""
    uri = tracking_uri()
    if not uri.startswith("sqlite:///"):
        return _open(uri, experiment, None)
    database = Path(uri.removeprefix("sqlite:///")).resolve()
    database.parent.mkdir(parents=True, exist_ok=True)
    artifacts = database.with_name("artifacts").as_uri()
    # Creating the tables takes many steps. Two processes at once, or a kill among them, would ruin the file.
    with FileLock(database.with_name(".lock")):
        if not database.exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            with atomic(database) as draft:
                SqlAlchemyStore(f"sqlite:///{draft.as_posix()}", artifacts).engine.dispose()
        return _open(uri, experiment, artifacts)


class Runs:
    """The runs of one study. Each has a key, so a resumed study finds its runs again instead of adding twins."""

    def __init__(self, experiment: str, study_id: str, tags: Mapping[str, str]) -> None:
        self.client, self._experiment_id = connect(experiment)
        self._tags = {**tags, **code_version(), "mozzie.study": study_id}
        self._ids: dict[str, str] = {}
        for run in self._search(f"tags.`mozzie.study` = '{study_id}'"):
            self._ids[run.data.tags["mozzie.key"]] = run.info.run_id
            # The study's lock is ours, so whatever ran this has died.
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")

    def start(self, key: str, name: str, params: Mapping[str, object], parent: str | None = None) -> str:
        if key in self._ids:
            self.client.update_run(self._ids[key], status="RUNNING")
        else:
            tags = {**self._tags, "mozzie.key": key} | ({"mlflow.parentRunId": self._ids[parent]} if parent else {})
            self._ids[key] = self.client.create_run(self._experiment_id, tags=tags, run_name=name).info.run_id
        self.client.log_batch(self._ids[key], params=_params(params))
        return self._ids[key]

    def finish(self, key: str, metrics: Mapping[str, float] | None = None, status: str = "FINISHED") -> None:
        self.client.log_batch(self._ids[key], _metrics(metrics or {}))
        self.client.set_terminated(self._ids[key], status)

    def tag(self, key: str, name: str, value: str) -> None:
        self.client.set_tag(self._ids[key], name, value[:4000])

    def attach(self, key: str, files: Iterable[Path]) -> None:
        """A run that finished under other tracking data, as on another machine, is not here to take them."""
        for path in files if key in self._ids else ():
            self.client.log_artifact(self._ids[key], str(path))

    def id_of(self, key: str) -> str:
        return self._ids[key]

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
    if (root / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        tags["mlflow.source.git.commit"] = subprocess.run(
            command, cwd=root, capture_output=True, text=True
        ).stdout.strip()
    return tags


def _open(uri: str, experiment: str, artifacts: str | None) -> tuple[MlflowClient, str]:
    try:
        client = MlflowClient(uri)
        if client.get_experiment_by_name(experiment) is None:
            try:
                client.create_experiment(experiment, artifacts, {"mlflow.experimentKind": "custom_model_development"})
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        found: Any = client.get_experiment_by_name(experiment)
    except MlflowException as error:
        if is_disk_full(error):
            raise
        raise InputError(f"MLflow cannot be used at {uri}: {error.message.splitlines()[0]}") from error
    if found.lifecycle_stage != "active":
        client.restore_experiment(found.experiment_id)
    return client, found.experiment_id


def _name(text: str) -> str:
    """A key that MLflow accepts on every system, whatever a class or task is called."""
    return re.sub(r"[^\w\-. ]|^\.", "_", text)[:240]


def _params(params: Mapping[str, object]) -> list[Param]:
    named = {_name(key): str(value)[:5000] for key, value in params.items()}
    return [Param(key, value) for key, value in named.items()]


def _metrics(metrics: Mapping[str, float]) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(_name(key), float(value), now, 0) for key, value in metrics.items() if math.isfinite(value)]
