"""`ui`: MLflow's own pages, for this machine only."""

import os
import subprocess
import sys

from mozzie.errors import InputError
from mozzie.experiments.mlflow_runs import tracking_uri
from mozzie.terminal import say


def ui(port: int = 5000) -> None:
    """Serve the runs on loopback until interrupted."""
    uri = tracking_uri()
    if uri.startswith(("http://", "https://")):
        raise InputError(f"MLFLOW_TRACKING_URI names a server, which has its own pages: {uri}")
    if uri.startswith("sqlite:///") and not os.path.exists(uri.removeprefix("sqlite:///")):  # noqa: PTH110
        raise InputError("There are no runs under this folder yet. Run `mozzie ablate` or `mozzie train` here first.")
    say(f"MLflow is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    # The URI may hold a password, so it goes by the environment. One worker and no job runner save 3 GB.
    switches = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    switches["PYTHONWARNINGS"] = "ignore"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # On a page's first load, a harmless race in MLflow's assistant can print 200 lines of traceback.
    command += ["--uvicorn-opts", "--log-level critical"]
    if subprocess.run(command, env=os.environ | switches, check=False).returncode:
        raise InputError(f"MLflow could not serve on port {port}. If that port is taken, pass --port.")
