"""Work in a process of its own, for libraries that patch torch and PIL on import or write to the terminal."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from mozzie.environment import collect_garbage_rarely, require_training_libraries
from mozzie.errors import InputError
from mozzie.terminal import progress_bar, say

_STEP = "mozzie: step\n"


def run_in_subprocess(module: str, request: BaseModel, folder: Path, activity: str, steps: int | None = None) -> None:
    """Run `module`, which calls `serve`, to fill `folder`."""
    require_training_libraries()
    with tempfile.TemporaryDirectory() as name, progress_bar() as bar:
        if bar.disable:
            say(f"{activity}.")
        scratch, task, lines = Path(name), bar.add_task(activity, total=steps), []
        (scratch / "request.json").write_text(request.model_dump_json(), encoding="utf-8")
        with subprocess.Popen(
            # -P keeps the working directory, which may hold anything, off the import path.
            [sys.executable, "-P", "-m", module, name, str(folder)],
            stdin=subprocess.PIPE,  # The worker exits when this closes, however this process ends.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # ultralytics gets a settings folder of its own, and leaves the user's alone.
            env={**os.environ, "YOLO_CONFIG_DIR": name, "YOLO_VERBOSE": "false", "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        ) as worker:
            for line in worker.stdout or ():
                if line == _STEP:
                    bar.advance(task)
                else:
                    lines.append(line)
            worker.wait()
        if (scratch / "fault.txt").exists():
            raise InputError((scratch / "fault.txt").read_text(encoding="utf-8"))
        if worker.returncode:
            raise RuntimeError(f"{activity} ended with status {worker.returncode}:\n{''.join(lines[-30:])}")


def serve[Request: BaseModel](kind: type[Request], work: Callable[[Request, Path], None]) -> None:
    """The worker's side of `run_in_subprocess`."""
    collect_garbage_rarely()
    scratch, folder = map(Path, sys.argv[1:])
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        work(kind.model_validate_json((scratch / "request.json").read_bytes()), folder)
    except InputError as error:
        (scratch / "fault.txt").write_text(str(error), encoding="utf-8")


def report_step() -> None:
    print(_STEP, end="", flush=True)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
