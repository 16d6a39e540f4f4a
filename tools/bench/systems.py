"""The systems that are compared. Each is imported only by the process that runs it.

They compute in f32 unless said otherwise, and are called from Python with numpy arrays.
"""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from models import Feeds

ONNXC = Path(__file__).parents[2] / "build/bin/onnxc"

Runner = Callable[[Feeds], Any]
"""Gives the model's outputs."""
Loader = Callable[[Path, int], Runner]


def build_probe(name: str, folder: Path) -> Path:
    """Compiles one of the C programs here that measure the machine."""
    source, program = Path(__file__).with_name(f"{name}.c"), folder / name
    flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-ffp-contract=fast", "-pthread"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
    return program


def import_onnxc() -> Loader:
    import onnxc

    def load(artifact: Path, threads: int) -> Runner:
        session = onnxc.Session(artifact, threads=threads)
        return lambda feeds: session.run(None, feeds)

    return load


def import_onnxruntime() -> Loader:
    import onnxruntime

    def load(model: Path, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)

    return load


def import_inference_session() -> Loader:
    import onnxc as ort

    def load(model: Path, threads: int) -> Runner:
        session = ort.InferenceSession(model, ort.SessionOptions(intra_op_num_threads=threads))
        return lambda feeds: session.run(None, feeds)

    return load


def import_provider() -> Loader:
    import onnxruntime

    import onnxc.ort

    def load(model: Path, threads: int) -> Runner:
        onnxc.ort.register()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        providers = ["OnnxcExecutionProvider"]
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        return lambda feeds: session.run(None, feeds)

    return load


def import_openvino(is_f32: bool = True) -> Loader:
    import sys

    # Importing the package would otherwise set up usage reports, which a benchmark has no use for.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(model: Path, threads: int) -> Runner:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "CPU_DENORMALS_OPTIMIZATION": "YES",
        } | ({"INFERENCE_PRECISION_HINT": "f32"} if is_f32 else {})
        core = openvino.Core()
        graph, request = core.read_model(model), None

        def run(feeds: Feeds) -> Any:
            """It is told the sizes, since it gets some exported graphs wrong with free ones."""
            nonlocal request
            if request is None:
                graph.reshape({name: list(array.shape) for name, array in feeds.items()})
                request = core.compile_model(graph, "CPU", settings).create_infer_request()
            return request.infer(feeds, share_inputs=True, share_outputs=True)

        return run

    return load


def import_iree() -> Loader:
    from iree import runtime

    def load(module: Path, threads: int) -> Runner:
        runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
        driver = "local-sync" if threads == 1 else "local-task"
        main = runtime.load_vm_flatbuffer_file(str(module), driver=driver)["main_graph"]
        return lambda feeds: [main(*feeds.values()).to_host()]

    return load


def import_tvm() -> Loader:
    import tvm

    def load(library: Path, threads: int) -> Runner:
        os.environ["TVM_NUM_THREADS"] = str(threads)
        main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())["main"]
        return lambda feeds: [main(*map(tvm.runtime.tensor, feeds.values())).numpy()]

    return load


AS_IT_COMES = {"OpenVINO's defaults": partial(import_openvino, is_f32=False)}
COMPILERS = {"IREE": import_iree, "TVM": import_tvm}
DROP_IN = {"InferenceSession": import_inference_session, "provider": import_provider}
SYSTEMS = {"onnxc": import_onnxc, "ONNX Runtime": import_onnxruntime, "OpenVINO": import_openvino}
