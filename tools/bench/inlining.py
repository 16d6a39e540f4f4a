"""Times the compiler on models that are only calls, nested and repeated."""

import subprocess
import time
from pathlib import Path


def model_text(calls: int) -> str:
    """Half the calls nest in one chain, and half follow each other. Each needs converting."""
    header = '<domain: "l", opset_import: ["" : 11, "l" : 1]>'
    half = calls // 2
    nodes = "\n".join(f"v{i + 1} = l.f0 (v{i})" for i in range(half))
    functions = "\n".join(
        f"{header} f{i} (a) => (b) {{ t = Softmax (a)  b = {f'l.f{i - 1}' if i else 'Neg'} (t) }}"
        for i in range(half)
    )
    return f"""<ir_version: 10, opset_import: ["" : 18, "l" : 1]>
        g (float[n, 3, 4] v0) => (float[n, 3, 4] y) {{ {nodes} y = l.f{half - 1} (v{half}) }}
        {functions}"""


def seconds_to_inline(onnxc: Path, folder: Path, calls: int) -> float:
    """The best of three, less what a model of two calls takes."""

    def best(count: int) -> float:
        (folder / "calls.onnxtxt").write_text(model_text(count))
        flags = ["-o", "calls.mlir", "--stop-after=inline-and-convert"]
        times = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.check_output([onnxc, "compile", "calls.onnxtxt", *flags], cwd=folder)
            times.append(time.perf_counter() - start)
        return min(times)

    return best(calls) - best(2)
