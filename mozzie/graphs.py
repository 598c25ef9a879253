"""Opens an ONNX graph, on a GPU if the installed onnxruntime has one."""

from pathlib import Path
from typing import Any

from mozzie.errors import InputError

# Best first, and only those that threads can share and that keep float32, on which the thresholds were fitted.
_PROVIDERS = {
    "CUDAExecutionProvider": {"use_tf32": "0"},
    "MIGraphXExecutionProvider": {},
    "ROCMExecutionProvider": {},
    "CPUExecutionProvider": {},
}


def open_graph(path: Path, threads: int) -> Any:
    try:
        # From bytes, so that a graph cannot name other files to read.
        return load_graph(path.read_bytes(), threads)
    except ImportError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class.
        raise InputError(f"{path} is missing or damaged: {error}") from error


def load_graph(graph: bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    providers = [each for each in _PROVIDERS.items() if each[0] in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(graph, options, providers=providers)
