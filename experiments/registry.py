"""Logs a model folder as an MLflow pyfunc model, which the registry can take."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from mozzie.experiments.mlflow_runs import Runs


def log_model(runs: Runs, key: str, folder: Path) -> None:
    run_id, client = runs.id_of(key), runs.client
    logged = client.create_logged_model(client.get_run(run_id).info.experiment_id, "model", run_id)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        save_pyfunc(folder, Path(scratch))
        client.log_model_artifacts(logged.model_id, scratch)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])


def save_pyfunc(folder: Path, target: Path) -> None:
    """The model loads through `mozzie.serving.pyfunc`, so it holds no pickle and no code."""
    mlflow.pyfunc.save_model(
        target,
        loader_module="mozzie.serving.pyfunc",
        data_path=str(folder),
        # The inputs have no schema, as they may be paths, arrays, bytes or base64.
        signature=ModelSignature(params=ParamSchema([ParamSpec("per", "string", "file")])),
        pip_requirements=[f"mlflow=={version('mlflow')}"],
        metadata={"needs": f"mozzie {version('mozzie')} or later"},
    )
