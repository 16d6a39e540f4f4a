"""Random quantized operands, and what a product by them should give."""

import numpy as np

from harness import node, noise


def bytes_of(kind, *shape, bound=256):
    """`kind` is numpy's letter for the type."""
    limits = np.iinfo(kind)
    lo, hi = max(limits.min, -bound), min(limits.max, bound)
    return np.random.default_rng(shape).integers(lo, hi + 1, shape).astype(kind)


def unpack(packed, bits, count):
    codes = packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1
    return codes.reshape(len(packed), -1)[:, :count]


def round_blocks(x, block):
    blocks = x.reshape(*x.shape[:-1], -1, block)
    top = np.abs(blocks).max(-1, keepdims=True)
    inverse = np.float32(127) / np.where(top == 0, np.float32(1), top)
    return (np.rint(blocks * inverse) * (top / 127)).reshape(x.shape)


def matmul_n_bits(k, n, bits, block, zeros, level, dtype=np.float32, free=". rows"):
    """A MatMulNBits with a bias on an input of [2, rows, k], and a function that computes it."""
    blocks = -(-k // block)
    constants = {
        "w": bytes_of("B", n, blocks, block * bits // 8),
        "s": (noise(n, blocks) / 2**bits).astype(dtype),
        "b": noise(n).astype(dtype),
    }
    centers = np.full((n, blocks), 2 ** (bits - 1))
    if zeros == "codes":
        constants["z"] = bytes_of("B", n, -(-blocks * bits // 8))
        centers = unpack(constants["z"], bits, blocks)
    elif zeros == "floats":
        centers = constants["z"] = (centers + noise(n, blocks, seed=1)).astype(dtype)
    codes = unpack(constants["w"].reshape(n, -1), bits, blocks * block).reshape(n, blocks, block)
    weights = (codes - np.float64(centers)[..., None]) * constants["s"][..., None]

    def expect(x, rounds=False):
        x = np.pad(x, [(0, 0), (0, 0), (0, blocks * block - k)])
        y = (round_blocks(x, block) if rounds else x) @ weights.reshape(n, -1).T
        return (y + constants["b"]).astype(dtype)

    model = node(
        "com.microsoft.MatMulNBits",
        {"x": noise(2, 2, k).astype(dtype)},
        inputs=["x", "w", "s", "z" if zeros else "", "", "b"],
        free={"x": free},
        constants=constants,
        K=k,
        N=n,
        bits=bits,
        block_size=block,
        accuracy_level=level,
    )
    return model, expect
