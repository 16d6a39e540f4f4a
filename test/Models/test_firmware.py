"""Quantized networks on a Cortex-M: in fixed point, and in buffers that overlap."""

import json
import random
import re
import subprocess

import numpy as np
import pytest

from firmware import BOARDS, TRIPLE, FirmwareSession
from harness import TOOLS, assert_same, graph, noise, reference, sweep
from quantizing import bytes_of


class QuantizedNetwork:
    """Layers between DequantizeLinear and QuantizeLinear, as TensorFlow Lite has them.

    With scales that are powers of two, floats are exact, and many results are ties.
    """

    zeros_after_relu = (0, 0, 7)

    def __init__(self, seed, shape, dtype="b", *, is_exact=True):
        self.random, self.dtype, self.is_exact = random.Random(seed), dtype, is_exact
        self.lines, self.constants = [], {}
        self.feeds = {"x": bytes_of(dtype, *shape)}
        self.last, self.shape = "x", shape
        self.real = self.add(f"DequantizeLinear (x, {self.parameters()})")

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def add(self, text):
        self.lines.append(f"{(name := f't{len(self.lines)}')} = {text}")
        return name

    def scale(self, exponent):
        return np.float32(2.0**exponent * (1 if self.is_exact else self.random.uniform(1, 2)))

    def parameters(self, zero=None):
        zero = self.random.randint(100, 140) if zero is None else zero
        zero = np.array(zero - 128 * (self.dtype == "b"), self.dtype)
        return f"{self.constant(self.scale(-4))}, {self.constant(zero)}"

    def finish(self, text, *, rectifies=False):
        real = self.add(f"Relu ({self.add(text)})" if rectifies else text)
        parameters = self.parameters(
            self.random.choice(self.zeros_after_relu) if rectifies else None
        )
        self.last = self.add(f"QuantizeLinear ({real}, {parameters})")
        self.real = self.add(f"DequantizeLinear ({self.last}, {parameters})")
        return self.real

    def conv(self, filters, taps, stride=1, *, rectifies=True):
        """With no number of filters it is depthwise."""
        n, channels, *sides = self.shape
        shape = filters or channels, channels if filters else 1, taps, taps
        exponent = -6 - int(np.log2(np.prod(shape[1:])) / 2)
        scales = np.array([self.scale(exponent - k % 2) for k in range(shape[0])])
        stored = self.constant(bytes_of("b", *shape, bound=127))
        weights = self.add(f"DequantizeLinear <axis = 0> ({stored}, {self.constant(scales)})")
        bias = self.constant((8 * noise(shape[0])).round() / 32)
        attributes = f"strides = {[stride] * 2}, pads = {[taps // 2] * 4}"
        attributes += f", group = {1 if filters else channels}"
        self.shape = n, shape[0], *((side + taps // 2 * 2 - taps) // stride + 1 for side in sides)
        text = f"Conv <{attributes}> ({self.real}, {weights}, {bias})"
        return self.finish(text, rectifies=rectifies)

    def residual(self):
        skip = self.real
        self.conv(self.shape[1], 3)
        branch = self.conv(self.shape[1], 1, rectifies=False)
        self.finish(f"Add ({skip}, {branch})", rectifies=True)

    def pool(self, op):
        n, channels, *sides = self.shape
        self.shape = n, channels, *(side // 2 + 1 for side in sides)
        attributes = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]"
        attributes += ", count_include_pad = 1" * (op == "AveragePool")
        self.finish(f"{op} <{attributes}> ({self.real})")

    def model(self):
        return graph("\n".join(self.lines), self.feeds, outputs=self.last, **self.constants)


def on_board(shop, network, cpu, *flags):
    """Its results, and the bytes of its arena."""
    target = f"--triple={TRIPLE}", f"--cpu={cpu}", "--budget-excludes-weights"
    shop.cli("compile", shop.save(network.model()), "-o", "m.o", "--report=r.json", *target, *flags)
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    results = FirmwareSession(shop.folder / "m.o", cpu).run(None, network.feeds)
    return results, memory["activations"] + memory["workspace"]


@pytest.mark.parametrize("seed", [*range(6), *sweep(range(6, 60))])
def test_random_networks_give_the_same_bytes(shop, seed):
    pick = random.Random(seed).choice
    shape = pick([1, 1, 2]), pick([1, 3, 8]), pick([9, 20]), pick([5, 16])
    network = QuantizedNetwork(seed, shape, pick("bB"))
    for _ in range(6):
        pick(
            [
                lambda: network.conv(pick([6, 16, 36]), pick([1, 1, 3, 4]), pick([1, 1, 2])),
                lambda: network.conv(pick([8, 24]), 1, rectifies=False),
                lambda: network.conv(None, pick([3, 5]), pick([1, 1, 2])),
                network.residual,
                lambda: network.pool(pick(["MaxPool", "AveragePool"])),
            ]
        )()
    flags = ["--memory-budget=min"] * (seed % 3 == 2)
    results, _ = on_board(shop, network, list(BOARDS)[seed % 2], *flags)
    assert_same(results, reference(network.model(), network.feeds))


@pytest.mark.parametrize("cpu", BOARDS)
@pytest.mark.parametrize("layer", ["conv", "depthwise", "sum", "mean"])
def test_a_layer_needs_no_floats_and_rounds_nearly_as_they_do(shop, cpu, layer):
    network = QuantizedNetwork(0, (40, 16, 5, 7), is_exact=False)
    other = network.add(f"DequantizeLinear (x, {network.parameters()})")
    {
        "conv": lambda: network.conv(24, 3),
        "depthwise": lambda: network.conv(None, 3),
        "sum": lambda: network.finish(f"Add ({network.real}, {other})"),
        "mean": lambda: network.finish(f"GlobalAveragePool ({network.real})"),
    }[layer]()
    [got], _ = on_board(shop, network, cpu)
    [expected] = reference(network.model(), network.feeds)
    assert np.abs(got.astype(int) - expected).max() <= 1
    assert np.mean(got != expected) < 1e-3
    code = subprocess.check_output([TOOLS / "llvm-objdump", "-d", shop.folder / "m.o"], text=True)
    kernels = re.findall(r"<k\d+_\w+>:\n(.*?)\n\n", code + "\n", re.DOTALL)
    assert kernels
    assert not re.findall(r"\tv(?:cvt|mul|add|fma|div)\w*\.\S*f32", "".join(kernels))


@pytest.mark.parametrize("cpu", BOARDS)
def test_convolutions_overwrite_what_they_have_read(shop, cpu):
    network = QuantizedNetwork(1, (1, 4, 40, 12))
    network.zeros_after_relu = [0]  # Any other would have to be padded with, in a copy.
    for filters, taps in (32, 1), (None, 3), (32, 1), (32, 3), (4, 1):
        network.conv(filters, taps)
    expected = reference(network.model(), network.feeds)
    results, arena = on_board(shop, network, cpu)
    assert_same(results, expected)
    assert arena < 0.7 * on_board(shop, network, cpu, "--disable=overlap")[1]
