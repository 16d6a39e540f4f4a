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
LAYERS = 32
HEADER = '<ir_version: 10, opset_import: ["" : 18, "l" : 1]>'


def compile_model(
    path: Path, artifact: Path, flags: Sequence[str] = (), compiler: Path = ONNXC
) -> tuple[float, int]:
    """The seconds that it takes, and its peak of resident bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [compiler, "compile", path, "-o", artifact, *flags], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{path.name} does not compile")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def matrices(count: int) -> str:
    """The weights w0, w1 and so on, which all differ."""
    return ", ".join(f"float[16, 16] w{i} = {{{i}{', 1' * 255}}}" for i in range(count))


def graph_text(nodes: Sequence[str], output: str, weights: int = 0) -> str:
    stored, body = matrices(weights), "\n".join(nodes)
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


def batches(count: int) -> str:
    """Each input has a batch of its own, and all are added up."""
    inputs = ", ".join(f"float[n{i}, 16] x{i}" for i in range(count // 10))
    block = "a# = Softmax (x#)  v@ = Add (v#, a#)"
    body = "\n".join(["v0 = Neg (x0)", *repeated(block, count // 10)])
    return f"{HEADER} g ({inputs}) => (float[?, 16] v{count // 10}) {{ {body} }}"


def rejoining(count: int) -> str:
    """Two strided branches meet and are enlarged again, under a free height and width."""
    block = """a# = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (v#)
        b# = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (v#)
        c# = Add (a#, b#)  s# = Shape (v#)  u# = Resize (c#, "", "", s#)
        d# = MaxPool <kernel_shape = [2, 2], pads = [1, 1, 0, 0]> (u#)
        e# = Resize (c#, "", twice)  f# = Pad (e#, pads)  g# = Slice (f#, ones, ends, axes)
        v@ = Add (d#, g#)"""
    constants = """twice = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()
        pads = Constant <value_ints = [0, 0, 1, 1, 0, 0, 0, 0]> ()
        ones = Constant <value_ints = [1, 1]> ()  axes = Constant <value_ints = [2, 3]> ()
        ends = Constant <value_ints = [100000, 100000]> ()"""
    blocks = count // 100
    body = "\n".join([constants, *repeated(block, blocks)])
    return f"{HEADER} g (float[n, 4, h, w] v0) => (float[n, 4, ?, ?] v{blocks}) {{ {body} }}"


def decoder(layers: int, past: str) -> str:
    """As PyTorch exports one, with a cache of this shape for each layer."""
    block = """q# = MatMul (v#, w#)  r# = Reshape (q#, split)
        h# = Transpose <perm = [0, 2, 1, 3]> (r#)
        k# = Concat <axis = 2> (pk#, h#)  u# = Concat <axis = 2> (pv#, h#)
        t# = Transpose <perm = [0, 1, 3, 2]> (k#)  s# = MatMul (h#, t#)  m# = Add (s#, bias)
        p# = Softmax (m#)  a# = MatMul (p#, u#)  b# = Transpose <perm = [0, 2, 1, 3]> (a#)
        c# = Reshape (b#, join)  d# = Add (c#, v#)  v@ = LayerNormalization (d#, gain)"""
    first = f"""split = Constant <value_ints = [0, 0, 2, 8]> ()
        join = Constant <value_ints = [0, 0, 16]> ()
        gain = Constant <value_floats = [{", ".join(["1.0"] * 16)}]> ()
        ones = Constant <value_ints = [1, 1]> ()
        batch = Shape <end = 1> (v0)  seq = Shape <start = 1, end = 2> (v0)
        past = Shape <start = 2, end = 3> (pk0)  total = Add (past, seq)
        to = Concat <axis = 0> (batch, ones, total)  bias = Reshape (mask, to)"""
    caches = ", ".join(repeated(f"float[{past}] pk#, float[{past}] pv#", layers))
    presents = ", ".join(repeated("float[n, 2, ?, 8] k#, float[n, 2, ?, 8] u#", layers))
    body = "\n".join([first, *repeated(block, layers)])
    return (
        f"{HEADER} g (float[n, seq, 16] v0, float[n, total] mask, {caches})"
        f" => (float[n, seq, 16] v{layers}, {presents}) <{matrices(layers)}> {{ {body} }}"
    )


GRAPHS: list[Callable[[int], str]] = [deep, wide, pointwise, views, branches, selections, calls]
# Their sizes are all free, and they have a fifth or a tenth as many nodes.
SIZE_GRAPHS: list[Callable[[int], str]] = [batches, rejoining]


def print_scaling(folder: Path) -> None:
    """The growth leaves out what a model of one node takes."""

    def measure(text: str, flags: Sequence[str], runs: int = 1) -> NDArray[np.float64]:
        """The mean seconds and peak."""
        (folder / "graph.onnxtxt").write_text(text)
        paths = folder / "graph.onnxtxt", folder / "graph.so"
        return np.asarray(np.mean([compile_model(*paths, flags) for _ in range(runs)], axis=0))

    rows, fixed = [], measure(pointwise(1), [], 10)
    for graph in GRAPHS + SIZE_GRAPHS:
        pinned = [("2", ["--dim=n=2"])] if graph in GRAPHS else []
        for batch, flags in [*pinned, ("free", [])]:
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

    # In turns, for the same reason.
    texts = [decoder(LAYERS, past) for past in ("n, 2, past, 8", "?, ?, ?, ?")]
    named, unnamed = np.mean([[measure(text, [])[0] for text in texts] for _ in range(5)], axis=0)
    print_table(
        f"Seconds for a decoder of {LAYERS} layers",
        ["Named cache", "Unnamed cache", "Ratio"],
        [[f"{named:.1f}", f"{unnamed:.1f}", f"{unnamed / named:.2f}"]],
    )
