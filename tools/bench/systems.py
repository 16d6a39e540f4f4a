"""The systems that are compared. Each is imported only by the process that runs it.

All compute in f32, treat denormals as zero, and are called from Python with numpy arrays.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from models import Feeds

ONNXC = Path(__file__).parents[2] / "build/bin/onnxc"

Runner = Callable[[Feeds], Any]
"""Gives the model's last output."""
Loader = Callable[[Path, int], Runner]


def import_onnxc() -> Loader:
    import onnxc

    def load(artifact: Path, threads: int) -> Runner:
        session = onnxc.Session(artifact, threads=threads)
        return lambda feeds: session.run(None, feeds)[-1]

    return load


def import_onnxruntime() -> Loader:
    import onnxruntime

    def load(model: Path, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)[-1]

    return load


def import_openvino() -> Loader:
    import sys

    # Importing the package would otherwise set up usage reports, which a benchmark has no use for.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(model: Path, threads: int) -> Runner:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "CPU_DENORMALS_OPTIMIZATION": "YES",
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]

    return load


SYSTEMS = {"onnxc": import_onnxc, "ONNX Runtime": import_onnxruntime, "OpenVINO": import_openvino}
