"""`--precision` on a CPU."""

import json
import re

import ml_dtypes
import numpy as np
import pytest

import onnxc
from emulated import TRIPLE, EmulatedSession
from harness import assert_same, graph, ints, node, noise, reference, runnable_cpus
from quantizing import bytes_of

pytestmark = pytest.mark.one_quick_case

HALVES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16}
LAYERS = """
    [first] a = MatMul (x, A)  r = Relu (a)
    [second] b = MatMul (r, B)  s = Add (b, r)
    [third] y = MatMul (s, C)
"""


def layers(**changed):
    weights = {name: noise(96, 96, seed=k) / 10 for k, name in enumerate("ABC")} | changed
    return graph(LAYERS, {"x": noise(30, 96)}, free={"x": "rows"}, **weights), weights


def weight_bytes(shop, model, *flags):
    shop.compile(model, "--report=r.json", *flags)
    return json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["weights"]


@pytest.mark.parametrize("precision", HALVES)
def test_without_its_instructions_only_the_weights_are_rounded(shop, precision):
    model, weights = layers()
    flags = [f"--cpu={runnable_cpus()[0]}", f"--precision={precision}"]
    rounded, _ = layers(**{k: w.astype(HALVES[precision]).astype("f") for k, w in weights.items()})
    session = shop.session(model, *flags)
    for feeds in {"x": noise(30, 96)}, {"x": noise(1, 96)}:
        assert_same(session.run(None, feeds), reference(rounded, feeds))
    assert weight_bytes(shop, model, *flags) == weight_bytes(shop, model, flags[0]) // 2


def test_a_node_can_be_kept_in_f32(shop):
    model, _ = layers()
    flags = ["--cpu=x86-64-v3", "--precision=bf16"]
    assert weight_bytes(shop, model, *flags, "--keep-f32=second") == 96 * 96 * (2 + 4 + 2)
    assert weight_bytes(shop, model, *flags, "--keep-f32=*d") == 96 * 96 * (2 + 4 + 4)
    said = shop.refusal(model, *flags, "--keep-f32=fourth", status=2)
    assert "no product or lookup has a node named 'fourth'" in said


def test_verify_names_the_node_whose_rounding_does_the_harm(shop):
    """The second layer's rows cancel in pairs, and what is left is below their last digit."""
    first = np.repeat(noise(96, 48), 2, 1)
    second = np.repeat(300 * noise(48, 96), 2, 0) * np.resize([1, -1], (96, 1)) + noise(96, 96)
    path = shop.save(layers(A=first, B=second.astype("f"))[0])
    said = shop.cli("verify", path, "--precision=bf16", status=1)
    assert re.search(r"causes the most error:\n +\S+  second\n", said)
    assert "matches" in shop.cli("verify", path, "--precision=bf16", "--keep-f32=second")


@pytest.mark.parametrize(
    ("flags", "is_advised"),
    [
        (["--cpu=znver4"], True),
        (["--cpu=znver3"], False),
        (["--cpu=znver4", "--precision=f32"], False),
        ([f"--triple={TRIPLE}", "--cpu=neoverse-v1"], True),
    ],
)
def test_the_summary_says_when_the_cpu_would_gain(shop, flags, is_advised):
    said = shop.refusal(layers()[0], *flags, status=0)
    assert ("--precision bf16 would run 3 products" in said) == is_advised


@pytest.mark.parametrize(
    ("cpu", "microkernel"),
    [
        ("znver3", "fma"),
        ("znver4", "x86.bf16.512"),
        ("sapphirerapids", "x86.bf16.512"),
        ("sapphirerapids+amx", "x86.amx.bf16"),
    ],
)
def test_a_file_in_bf16_takes_the_instructions_for_it(shop, cpu, microkernel):
    x, w = (noise(*shape).astype(ml_dtypes.bfloat16) for shape in ((30, 96), (96, 64)))
    model = node("MatMul", {"x": x}, constants={"w": w})
    assert f" on {microkernel}: " in shop.refusal(
        model, f"--cpu={cpu}", "--dump=strategies", status=0
    )


def test_an_older_cpu_reads_the_weights_that_were_packed_in_pairs(shop):
    model, feeds = layers()[0], {"x": noise(30, 96)}
    cpus = "--cpu=x86-64-v2,x86-64-v4,x86-64-v4+avx512bf16"
    artifact = shop.compile(model, cpus, "--precision=bf16")
    old = EmulatedSession(artifact, triple="x86_64-linux-gnu", cpu="Nehalem")
    for session in old, onnxc.Session(artifact):
        for rows in feeds, {"x": noise(1, 96)}:
            assert_same(session.run(None, rows), reference(model, rows), 1e-2)


@pytest.mark.parametrize("microkernel", ["widened-bf16", "arm.bfdot"])
@pytest.mark.parametrize("size", [6, 64])
def test_attention_in_bf16(shop, microkernel, size):
    def feed(queries, keys):
        shared = {"k": noise(1, 2, size, keys) / size**0.5, "v": noise(1, 2, keys, 21)}
        return {"q": noise(1, 2, queries, size), **shared}

    feeds = [feed(*sizes) for sizes in ((40, 1), (13, 53), (70, 96))]
    body = "s = MatMul (q, k)  p = Softmax (s)  y = MatMul (p, v)"
    model = graph(body, feeds[0], free={"q": ". . s", "k": ". . . t", "v": ". . t"})
    is_arm = microkernel.startswith("arm")
    flags = [shop.provider(options={"microkernel": microkernel}), "--precision=bf16"]
    flags += [f"--triple={TRIPLE}", "--cpu=cortex-a76+bf16"] * is_arm
    said = shop.refusal(model, *flags, "--dump=strategies", status=0)
    assert re.search(rf"attention.tiles.* on {microkernel}: ", said)
    session = (EmulatedSession if is_arm else onnxc.Session)(shop.folder / "refused.so")
    for given in feeds:
        assert_same(session.run(None, given), reference(model, given), 1e-2)


@pytest.mark.parametrize(
    ("cpu", "message"),
    [("x86-64-v3+vnni", "unknown extension 'vnni'"), ("x86-64-v3+i8mm", "unknown extension")],
)
def test_an_unknown_extension_is_refused(shop, cpu, message):
    assert message in shop.refusal(layers()[0], f"--cpu={cpu}", status=2)


@pytest.mark.parametrize("precision", ["f32", "bf16", "pairs"])
@pytest.mark.parametrize("is_copied", [False, True])
def test_tied_embeddings_are_stored_once(shop, is_copied, precision):
    table = (20 * noise(1201, 70)).round()
    feeds = [{"ids": ints(1200, 0, 23, 24, -1, 7, 7, 500, 9, 3)}, {"ids": ints(47)}]
    turned = "Identity (copy)" if is_copied else "Transpose (table)"
    body = f"e = Gather (table, ids)  t = {turned}  y = MatMul (e, t)"
    model = graph(body, feeds[0], outputs="e y", free={"ids": "n"}, table=table, copy=table.T)
    flags = [f"--precision={precision.replace('pairs', 'bf16')}"]
    flags += [shop.provider(options={"microkernel": "widened-bf16"})] * (precision == "pairs")
    shop.check(model, *feeds, flags=flags)
    assert weight_bytes(shop, model, *flags) < table.nbytes * (1.1 if precision == "f32" else 0.55)


def test_a_matrix_that_differs_in_one_element_is_not_tied(shop):
    table, feeds = noise(1201, 70), {"ids": ints(1200, 3)}
    copy = table.T.copy()
    copy[-1, -1] += 9
    shop.check(
        graph("e = Gather (table, ids)  y = MatMul (e, copy)", feeds, table=table, copy=copy), feeds
    )


def test_quantized_embeddings_are_stored_once(shop):
    codes, scales = bytes_of("B", 1201, 3, 16), noise(1201, 3)
    body = """flat = Reshape (codes, rows)
        e = com.microsoft.GatherBlockQuantized <block_size = 32> (flat, ids, scales)
        y = com.microsoft.MatMulNBits <K = 96, N = 1201, block_size = 32> (e, codes, scales)"""
    feeds = [{"ids": ints(1200, 0, 23, 24, 16, 7, 7, 500, 9, 3)}, {"ids": ints(47)}]
    constants = {"codes": codes, "scales": scales, "rows": ints(1201, 48)}
    model = graph(body, feeds[0], outputs="e y", free={"ids": "n"}, **constants)
    shop.check(model, *feeds)
    assert weight_bytes(shop, model) < 1.1 * (codes.nbytes + scales.nbytes)


@pytest.mark.parametrize("half", HALVES)
def test_with_state_weights_that_are_exact_in_16_bits_are_stored_so(shop, half):
    exact, other = noise(300, 300).astype(HALVES[half]).astype("f"), noise(300, 300, seed=1)
    feeds = {"x": noise(1, 300), "h": np.zeros((1, 300), "f")}
    body = "a = MatMul (x, exact)  b = MatMul (a, other)  y = Add (b, h)  next = Neg (y)"
    model = graph(body, feeds, outputs="y next", exact=exact, other=other)
    flags = "--state=h=next", "--cpu=x86-64-v3"
    assert weight_bytes(shop, model, *flags) * 4 == weight_bytes(shop, model, flags[1]) * 3
    assert weight_bytes(shop, model, *flags, "--precision=f32") == weight_bytes(
        shop, model, flags[1]
    )
    got = shop.session(model, *flags).run(None, {"x": feeds["x"]})
    assert_same(got, reference(model, feeds)[:1])
