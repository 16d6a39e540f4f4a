"""Times the compiler itself: on the suite, and on graphs that grow tenfold."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from systems import ONNXC
from tables import MIB, print_table

FEW, MANY = 2000, 20000
HEADER = '<ir_version: 10, opset_import: ["" : 18, "l" : 1]>'


def compile_model(path: Path, artifact: Path, flags: Sequence[str] = ()) -> tuple[float, int]:
    """The seconds that it takes, and its peak of resident bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [ONNXC, "compile", path, "-o", artifact, *flags], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{path.name} does not compile")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def graph_text(nodes: Sequence[str], output: str, weights: int = 0) -> str:
    """The weights w0, w1 and so on are matrices that all differ."""
    stored = ", ".join(f"float[16, 16] w{i} = {{{i}{', 1' * 255}}}" for i in range(weights))
    body = "\n".join(nodes)
    return f"{HEADER} g (float[n, 4, 16] v0) => (float[n, 4, 16] {output}) <{stored}> {{ {body} }}"


def repeated(block: str, count: int) -> list[str]:
    """In a block, # stands for its number and @ for the next."""
    return [block.replace("#", str(i)).replace("@", str(i + 1)) for i in range(count)]


def integers(**values: int) -> str:
    return "  ".join(f"{name} = Constant <value_ints = [{n}]> ()" for name, n in values.items())


def deep(count: int) -> str:
    """Residual blocks of ten nodes, with a little attention in each."""
    block = """a# = MatMul (v#, w#)  t# = Transpose <perm = [0, 2, 1]> (a#)  s# = MatMul (v#, t#)
        p# = Softmax (s#)  m# = MatMul (p#, a#)  r# = Add (m#, v#)  g# = Sigmoid (r#)
        h# = Mul (r#, g#)  e# = Softmax (h#)  v@ = Add (e#, r#)"""
    blocks = count // 10
    return graph_text(repeated(block, blocks), f"v{blocks}", blocks)


def wide(count: int) -> str:
    """Each tensor of the first half is alive until its turn in the second."""
    half = count // 4
    up = [f"a{i} = MatMul (v{i}, w{i})  v{i + 1} = Tanh (a{i})" for i in range(half)]
    down = [
        f"b{i} = Softmax (v{half + i})  v{half + i + 1} = Add (b{i}, v{half - i})"
        for i in range(half)
    ]
    return graph_text(up + down, f"v{2 * half}", half)


def pointwise(count: int) -> str:
    """All of it could be one kernel."""
    ops = ["Tanh (#)", "Mul (#, v0)", "Abs (#)", "Sub (v0, #)"]
    nodes = [f"v{i + 1} = {ops[i % 4].replace('#', f'v{i}')}" for i in range(count)]
    return graph_text(nodes, f"v{count}")


def branches(count: int) -> str:
    """Each If has the same condition."""
    block = """v@ = If (c) <then_branch = a () => (a#) { a# = Softmax (v#) },
                            else_branch = b () => (b#) { b# = Neg (v#) }>"""
    first = "most = ReduceMax <keepdims = 0> (v0)  c = Cast <to = 9> (most)"
    return graph_text([first, *repeated(block, count // 3)], f"v{count // 3}")


def calls(count: int) -> str:
    """Half the calls nest in one chain, and half follow each other. Each needs converting."""
    header, half = '<domain: "l", opset_import: ["" : 11, "l" : 1]>', count // 4
    nodes = [f"v{i + 1} = l.f0 (v{i})" for i in range(half)]
    functions = "\n".join(
        f"{header} f{i} (a) => (b) {{ t = Softmax (a)  b = {f'l.f{i - 1}' if i else 'Neg'} (t) }}"
        for i in range(half)
    )
    return graph_text([*nodes, f"y = l.f{half - 1} (v{half})"], "y") + functions


def views(count: int) -> str:
    """Each view is one of the view before, and each is read."""
    block = """t# = Transpose <perm = [0, 2, 1]> (u#)  r# = Slice (t#, last, first, one, last)
        u@ = Transpose <perm = [0, 2, 1]> (r#)  m# = Mul (v#, u@)  v@ = Softmax (m#)"""
    first = f"u0 = Neg (v0)  {integers(last=-1, first=-99, one=1)}"
    return graph_text([first, *repeated(block, count // 5)], f"v{count // 5}")


def selections(count: int) -> str:
    """Each block has a size of its own that depends on data."""
    block = """k# = ReduceMax <keepdims = 0> (v#, inner)  c# = Cast <to = 9> (k#)
        s# = Compress <axis = 0> (v#, c#)  v@ = Softmax (s#)"""
    first = "inner = Constant <value_ints = [1, 2]> ()"
    return graph_text([first, *repeated(block, count // 4)], f"v{count // 4}")


GRAPHS: list[Callable[[int], str]] = [deep, wide, pointwise, views, branches, selections, calls]


def print_scaling(folder: Path) -> None:
    """The growth leaves out what a model of one node takes."""

    def measure(text: str, flags: Sequence[str], runs: int = 1) -> NDArray[np.float64]:
        """The mean seconds and peak."""
        (folder / "graph.onnxtxt").write_text(text)
        paths = folder / "graph.onnxtxt", folder / "graph.so"
        return np.asarray(np.mean([compile_model(*paths, flags) for _ in range(runs)], axis=0))

    rows, fixed = [], measure(pointwise(1), [], 10)
    for graph in GRAPHS:
        for batch, flags in ("2", ["--dim=n=2"]), ("free", []):
            # A machine's speed drifts, so the short runs go on both sides of the long one.
            before = measure(graph(FEW), flags, 3)
            large = measure(graph(MANY), flags)
            small = (before + measure(graph(FEW), flags, 3)) / 2
            growth = (large - fixed) / (small - fixed)
            seconds, peaks = (
                f"{small[0]:.1f} / {large[0]:.1f}",
                f"{small[1] / MIB:.0f} / {large[1] / MIB:.0f}",
            )
            rows.append(
                [graph.__name__, batch, seconds, f"{growth[0]:.1f}", peaks, f"{growth[1]:.1f}"]
            )
    title = f"{FEW} / {MANY} nodes"
    title += f"; one takes {fixed[0]:.1f} s and {fixed[1] / MIB:.0f} MiB"
    print_table(title, ["Graph", "Batch", "Seconds", "Growth", "Peak MiB", "Growth"], rows)
