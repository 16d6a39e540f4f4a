"""Writes the PTX that Triton generates for a matmul and for attention. That needs no GPU.

usage: python triton_kernels.py FOLDER
"""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr):
    """c = a b, all in row-major order."""
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    sums = tl.zeros((tile, tile), c.dtype.element_ty)
    for first in range(0, k, depth):
        steps = first + tl.arange(0, depth)
        across, down = steps[None, :], steps[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0)
        right = tl.load(b + down * n + columns, (down < k) & (columns < n), 0)
        sums = tl.dot(left, right, sums, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def matmul_by_tma(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr):
    """c = a b', where a and b are tensor maps."""
    top, left = tl.program_id(0) * tile, tl.program_id(1) * tile
    sums = tl.zeros((tile, tile), tl.float32)
    for first in range(0, k, depth):
        sums = tl.dot(a.load([top, first]), b.load([left, first]).T, sums)
    rows, columns = top + tl.arange(0, tile)[:, None], left + tl.arange(0, tile)[None, :]
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def attention(q, k, v, y, tile: tl.constexpr, depth: tl.constexpr):
    """Causal, for one head of size `depth`, and whole tiles of tokens."""
    own = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    features = tl.arange(0, depth)[None, :]
    queries = tl.load(q + own * depth + features)
    highest = tl.full((tile,), -float("inf"), tl.float32)
    total, result = tl.zeros((tile,), tl.float32), tl.zeros((tile, depth), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * tile, tile):
        seen = first + tl.arange(0, tile)
        places = seen[:, None] * depth + features
        scores = tl.dot(queries, tl.load(k + places).T) * depth**-0.5
        scores = tl.where(seen[None, :] <= own, scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, correction = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        total, highest = total * correction + tl.sum(weights, 1), higher
        result = tl.dot(weights.to(tl.float16), tl.load(v + places), result * correction[:, None])
    tl.store(y + own * depth + features, result / total[:, None])


def write(path, kernel, types, architecture, depth, tile=64):
    """Beside the PTX goes what a launch needs. Pointers and sizes are multiples of 16."""
    signature = dict(zip(kernel.arg_names, [*types, "constexpr", "constexpr"], strict=True))
    aligned = {(k,): [["tt.divisibility", 16]] for k, t in enumerate(types) if "desc" not in t}
    source = triton.compiler.ASTSource(kernel, signature, {"tile": tile, "depth": depth}, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), {"num_stages": 3})
    path.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    about = compiled.metadata
    launch = {"name": about.name, "threads": 32 * about.num_warps, "shared": about.shared}
    launch |= {"tile": tile, "maps": getattr(about, "tensordesc_meta", None)}
    path.with_suffix(".json").write_text(json.dumps(launch))


if __name__ == "__main__":
    folder, sizes = Path(sys.argv[1]), ["i32"] * 3
    for gpu in 80, 90:
        for factor, total, depth in [
            ("fp16", "fp32", 64),
            ("bf16", "fp32", 32),
            ("fp32", "fp32", 16),
            ("i8", "i32", 64),
        ]:
            types = [f"*{factor}", f"*{factor}", f"*{total}", *sizes]
            write(folder / f"matmul-{factor}-{gpu}", matmul, types, gpu, depth)
        write(folder / f"attention-{gpu}", attention, ["*fp16"] * 3 + ["*fp32"], gpu, 64)
    write(folder / "matmul-fp16-wide", matmul, ["*fp16", "*fp16", "*fp32", *sizes], 90, 64, 128)
    for depth in 32, 64:
        types = [f"tensordesc<fp16[64, {depth}]>"] * 2 + ["*fp32", *sizes]
        write(folder / f"tma-{depth}", matmul_by_tma, types, 90, depth)
