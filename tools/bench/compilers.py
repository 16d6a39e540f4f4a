"""The suite under IREE and TVM, as they come from PyPI: with no tuning, and with static shapes."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import reference
from models import SUITE, cache_folder
from systems import COMPILERS, ONNXC
from tables import milliseconds, print_table
from worker import Worker

SUFFIXES = {"IREE": ".vmfb", "TVM": ".so"}
COMPILE_SECONDS = 600


def write_static(name: str, path: Path) -> None:
    """With its shapes pinned, and their arithmetic folded, which TVM cannot import."""
    import onnx
    import onnxruntime

    model = onnx.load(SUITE[name].file())
    for value, feed in zip(model.graph.input, SUITE[name].feeds().values(), strict=True):
        for dim, size in zip(value.type.tensor_type.shape.dim, feed.shape, strict=True):
            dim.dim_value = size
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)


def compile_with_tvm(model: Path, output: str) -> None:
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(model)))
    tvm.compile(tvm.relax.get_pipeline("zero")(module), target).export_library(output)


def compile_with_iree(model: Path, output: str) -> None:
    from iree.compiler import compile_file
    from iree.compiler.tools.import_onnx import __main__ as importer

    imported = str(model.with_suffix(".mlir"))
    importer.main(importer.parse_arguments([str(model), "-o", imported]))
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O2", "--iree-opt-data-tiling"]
    flags.append("--iree-llvmcpu-stack-allocation-limit=262144")
    compile_file(imported, target_backends=["llvm-cpu"], output_file=output, extra_args=flags)


def compile_here(compiler: str, name: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        write_static(name, model)
        {"IREE": compile_with_iree, "TVM": compile_with_tvm}[compiler](model, output)


def artifact_of(compiler: str, name: str) -> Path | None:
    """It is kept between runs. None if the model does not compile."""
    path = cache_folder() / compiler / (name + SUFFIXES[compiler])
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        command = [sys.executable, __file__, compiler, name, str(path)]
        try:
            subprocess.run(command, check=True, timeout=COMPILE_SECONDS)
        except subprocess.SubprocessError:
            path.unlink(missing_ok=True)
    return path if path.exists() else None


def print_times(folder: Path, names: list[str], thread_counts: list[int], rounds: int) -> None:
    rows = []
    for name in names:
        print(f"{name}...", file=sys.stderr)
        path, feeds = SUITE[name].file(), SUITE[name].feeds()
        expected = reference.compute(path, feeds)
        own = folder / "model.so"
        subprocess.run([ONNXC, "compile", path, "-o", own], check=True, stdout=subprocess.DEVNULL)
        files = {"onnxc": own} | {compiler: artifact_of(compiler, name) for compiler in COMPILERS}
        for threads in thread_counts:
            cells = dict.fromkeys(files, "does not compile")
            with ExitStack() as stack:
                workers = {
                    system: stack.enter_context(closing(Worker(system, file, threads, feeds)))
                    for system, file in files.items()
                    if file
                }
                turns = [{s: w.time_round(0.25) for s, w in workers.items()} for _ in range(rounds)]
                for system, worker in workers.items():
                    seconds = statistics.median(turn[system] for turn in turns)
                    matches = expected.error(worker.output) <= reference.TOLERANCE
                    cells[system] = milliseconds(seconds) if matches else "does not match"
            rows.append([name, str(threads), *cells.values()])
    print_table("Median ms", ["Model", "Threads", "onnxc", *COMPILERS], rows)


if __name__ == "__main__":
    compile_here(*sys.argv[1:])
