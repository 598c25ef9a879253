"""`ui`: MLflow's own pages, for this machine only."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

from mozzie.errors import InputError
from mozzie.experiments.mlflow_store import local_database, open_client, tracking_uri
from mozzie.terminal import say

# The list of runs shows no score unless a saved view names it. Without workflowType, MLflow opens a page about traces.
_QUERY = "workflowType=machine_learning&viewStateShareKey=mozzie"
_COLUMNS = ["metrics.`accuracy`", "metrics.`fit_seconds`", "tags.`state`", "tags.`marks`"]


def ui(port: int = 5000) -> None:
    """Serve the runs on loopback until interrupted."""
    uri, database = tracking_uri(), local_database()
    if uri.startswith(("http://", "https://")):
        raise InputError(f"MLFLOW_TRACKING_URI names a server, which has its own pages: {uri}")
    if database and not database.exists():
        raise InputError("There are no runs under this folder yet. Run `mozzie ablate` or `mozzie train` here first.")
    say("MLflow is starting. Ctrl-C stops it. To compare the runs of an experiment, open:")
    client = open_client()
    for each in client.search_experiments(filter_string="name != 'Default'", order_by=["creation_time"]):
        client.set_experiment_tag(
            each.experiment_id, "mlflow.sharedViewState.mozzie", json.dumps({"selectedColumns": _COLUMNS})
        )
        say(f"{each.name}: http://127.0.0.1:{port}/#/experiments/{each.experiment_id}/runs?{_QUERY}")
    # The URI may hold a password, so it goes by the environment. One worker and no job runner save 3 GB.
    switches = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    switches |= {"PYTHONWARNINGS": "ignore", "MLFLOW_LOGGING_LEVEL": "CRITICAL"}
    command = [sys.executable, "-P", "-m", __name__, str(port)]
    # It runs until its input closes, which happens however this process ends.
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | switches) as server,
        suppress(KeyboardInterrupt),
    ):
        if server.wait():
            raise InputError(f"MLflow could not serve on port {port}. If that port is taken, pass --port.")


def _serve(port: str) -> int:
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    # On a page's first load, a harmless race in MLflow's assistant can print 200 lines of traceback.
    server = psutil.Popen(
        [*command, "--uvicorn-opts", "--log-level critical"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )

    def stop() -> None:
        os.read(sys.stdin.fileno(), 1)
        with suppress(psutil.NoSuchProcess):
            for process in *server.children(recursive=True), server:
                process.kill()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=stop, daemon=True).start()
    return int(server.wait())


if __name__ == "__main__":
    sys.exit(_serve(sys.argv[1]))
