"""Opens an ONNX graph."""

from pathlib import Path
from typing import Any

from mozzie.errors import InputError


def open_graph(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    try:
        # From bytes, so that a graph cannot name other files to read.
        return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class.
        raise InputError(f"{path} is missing or damaged: {error}") from error
