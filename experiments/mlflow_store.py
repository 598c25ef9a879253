"""Where MLflow keeps its runs: `mlruns/` under the working directory, unless MLFLOW_TRACKING_URI says otherwise."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import make_url

from mozzie.errors import InputError
from mozzie.experiments.databases import sqlite_url
from mozzie.files import atomic, is_disk_full

_ARTIFACTS = "artifacts"
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_url(Path("mlruns", "mlflow.db"))


def local_database() -> Path | None:
    uri = tracking_uri()
    return Path(make_url(uri).database or "").resolve() if uri.startswith("sqlite:///") else None


def open_client() -> MlflowClient:
    if database := local_database():
        database.parent.mkdir(parents=True, exist_ok=True)
        # Creating the tables takes many steps. Two processes at once, or a kill among them, would ruin the file.
        with FileLock(database.with_name(".lock")):
            if not database.exists():
                from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

                with atomic(database) as draft:
                    SqlAlchemyStore(sqlite_url(draft), database.with_name(_ARTIFACTS).as_uri()).engine.dispose()
            _follow_the_folder(database)
    return MlflowClient(tracking_uri())


def connect(experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the id of the experiment, which is created if need be."""
    database = local_database()
    artifacts = database.with_name(_ARTIFACTS).as_uri() if database else None
    try:
        client = open_client()
        if client.get_experiment_by_name(experiment) is None:
            try:
                client.create_experiment(experiment, artifacts, {"mlflow.experimentKind": "custom_model_development"})
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        found: Any = client.get_experiment_by_name(experiment)
    except (MlflowException, sqlite3.DatabaseError) as error:
        if is_disk_full(error):
            raise
        raise InputError(f"MLflow cannot be used at {tracking_uri()}: {str(error).splitlines()[0]}") from error
    if found.lifecycle_stage != "active":
        client.restore_experiment(found.experiment_id)
    return client, found.experiment_id


def _follow_the_folder(database: Path) -> None:
    """MLflow stores absolute paths. Once the project has moved, it would lose artifacts and recreate the old path."""
    now = database.with_name(_ARTIFACTS).as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        places = {place for (place,) in connection.execute("SELECT artifact_location FROM experiments")} - {now}
        for before in (place for place in places if place.endswith("/".join(["", *now.split("/")[-2:]]))):
            for table, column in _ARTIFACT_COLUMNS.items():
                change = f"UPDATE {table} SET {column} = :now || substr({column}, length(:before) + 1)"
                connection.execute(f"{change} WHERE instr({column}, :before) = 1", {"before": before, "now": now})
