"""Times `--precision` against onnxc's own f32, and against OpenVINO with its defaults."""

import statistics
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import reference
from catalog import MODELS, model_file
from compiling import compile_model
from systems import AS_IT_COMES
from tables import milliseconds, print_table
from worker import Worker

DEFAULT_MODELS = ["minilm", "bert-base", "resnet50", "smollm2", "smollm2-prompt"]
TOLERANCE = 5e-2
[PEER] = AS_IT_COMES


def print_times(
    folder: Path, names: list[str], precision: str, thread_counts: list[int], rounds: int
) -> None:
    rows = []
    for name in names or DEFAULT_MODELS:
        model, path = MODELS[name], model_file(name)
        feeds = model.feeds()
        expected = reference.compute(path, feeds, model.output)
        narrow, wide = folder / "narrow.so", folder / "wide.so"
        compile_model(path, narrow, [f"--precision={precision}"])
        compile_model(path, wide, ["--precision=f32"])
        files = {precision: ("onnxc", narrow), "f32": ("onnxc", wide), PEER: (PEER, path)}
        for threads in thread_counts:
            with ExitStack() as stack:
                workers = {}
                for label, (system, file) in files.items():
                    with suppress(EOFError):
                        worker = Worker(system, file, threads, feeds, model.output)
                        stack.enter_context(closing(worker))
                        if expected.error(worker.output) <= TOLERANCE:
                            workers[label] = worker
                if not workers.keys() >= {precision, "f32"}:
                    sys.exit(f"{name} fails on onnxc, or does not match")
                turns = [{s: w.time_round(0.25) for s, w in workers.items()} for _ in range(rounds)]
            row = [name, str(threads), milliseconds(statistics.median(t[precision] for t in turns))]
            row += [
                f"{statistics.median(t[other] / t[precision] for t in turns):.2f}"
                if other in workers
                else "fails"
                for other in ("f32", PEER)
            ]
            row.append(f"{narrow.stat().st_size / wide.stat().st_size:.2f}")
            rows.append([*row, f"{expected.error(workers[precision].output):.0e}"])
    header = ["Model", "Threads", "ms", "vs. f32", f"vs. {PEER}", "Size vs. f32", "Error"]
    print_table(f"With --precision {precision}", header, rows)
