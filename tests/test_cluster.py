"""A search on a two-node Ray cluster, with PostgreSQL for Optuna and an MLflow server, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna
import psutil
import pytest
from tiny import PLAIN, command, options, runs_of

pytestmark = pytest.mark.cluster

PASSWORD = "not-for-logs"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, process):
    while not (result := condition()):
        assert process.poll() is None
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def postgres():
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        call("initdb", "-U", "mozzie", "--pwfile=password", "--auth=scram-sha-256")
        call("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
        yield f"postgresql+psycopg://mozzie:{PASSWORD}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def mlflow_server(tmp_path):
    port, folder = free_port(), tmp_path / "server"
    folder.mkdir()
    arguments = f"server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db".split()
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen([sys.executable, "-m", "mlflow", *arguments], cwd=folder, env=environment) as server:
        until(lambda: listening(port), server)
        yield f"http://127.0.0.1:{port}"
        for process in psutil.Process(server.pid).children(recursive=True):
            process.kill()
        server.kill()


@pytest.fixture
def ray_cluster(monkeypatch):
    # This keeps every one of Ray's processes on loopback.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


def test_a_search_survives_the_loss_of_a_worker(photos, tmp_path, postgres, mlflow_server, ray_cluster):
    out, log = tmp_path / "out", tmp_path / "log"
    settings = options(PLAIN, max_epochs=10, max_folds=2, frozen_depth=0, checkpoint_seconds=0)
    call = command("tune", "vectorbrain", photos, "--out", out, "--trials", 6, "--ray", ray_cluster.address, *settings)
    environment = os.environ | {"MLFLOW_TRACKING_URI": mlflow_server, "MOZZIE_STORAGE": postgres}

    def busy_workers():
        ours, everyone = psutil.Process().children(recursive=True), psutil.process_iter(["cmdline"], ad_value=[])
        return [each for each in everyone if each in ours and "".join(each.info["cmdline"]).startswith("ray::run_job")]

    with log.open("w") as file, subprocess.Popen(call, env=environment, stdout=file, stderr=file) as driver:
        until(lambda: any(out.glob("folds/trial-[2-5]/*.ckpt")), driver)
        until(busy_workers, driver)[0].kill()
        ours = {each.pid for each in psutil.Process().children(recursive=True)}
        served = {each.laddr.ip for each in psutil.net_connections() if each.pid in ours and each.status == "LISTEN"}
    assert driver.returncode == 0, log.read_text()
    assert served <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    trials = optuna.load_study(study_name=None, storage=postgres).trials
    assert len({trial.params["learning_rate"] for trial in trials}) == len(trials) == 6
    assert {trial.state.name for trial in trials} <= {"COMPLETE", "PRUNED"}
    runs = runs_of(out, mlflow_server)
    assert {each.info.status for each in runs} == {"FINISHED"}
    assert len({each.info.run_name for each in runs}) == len(runs) >= 13
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
