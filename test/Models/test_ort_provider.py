"""onnxc as an execution provider inside ONNX Runtime."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxc.ort
from harness import ROOT, STRICT, TOOLS, assert_same, floats, noise, parse, reference, texts

pytestmark = pytest.mark.usefixtures("model_cache")

OWN = "OnnxcExecutionProvider"
FEEDS = {"x": noise(3, 64)}
LAYER = parse(
    "g (float[batch, 64] x) => (float[batch, 32] y) { z = MatMul (x, w)  y = Relu (z) }",
    w=noise(64, 32),
)


def open_session(model, entries=(), profile=None, threads=0, **own):
    onnxc.ort.register()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    for key, value in dict(entries).items():
        options.add_session_config_entry(key, value)
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, [(OWN, own)], enable_fallback=False)


def check(shop, model, *runs):
    """Returns who has run each node of ONNX Runtime's plan: onnxc, or else the op's name."""
    session = open_session(model, profile=shop.folder / "profile")
    for feeds in runs:
        assert_same(session.run(None, feeds), reference(model, feeds))
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {e["name"]: e["args"] for e in events if e["name"].endswith("_kernel_time")}
    return ["onnxc" if node["provider"] == OWN else node["op_name"] for node in nodes.values()]


@pytest.mark.quick
def test_a_model_becomes_one_node(shop):
    assert check(shop, LAYER, FEEDS, {"x": noise(200, 64)}, {"x": noise(0, 64)}) == ["onnxc"]


def test_values_are_bound_by_name(shop):
    model = parse(
        """g (float[2] unused, float[2] b, float[2] a, float[2] c) => (float[2] z, float[2] y)
        { y = Sub (a, b)  z = Div (y, c) }""",
        c=floats(2, 4),
    )
    feeds = {"a": floats(9, 8), "b": floats(1, 2), "unused": floats(0, 0)}
    assert check(shop, model, feeds, feeds | {"c": floats(8, 3)}) == ["onnxc"]


def test_a_loop_is_taken_whole_and_branches_that_capture_one_by_one(shop):
    model = parse(
        """g (bool c, int64 n, float[512] x) => (float[512] y) {
            h = Abs (x)
            y = If (c) <
                then_branch = t () => (float[512] a) <float[1] k = {3}> { a = Mul (h, k) },
                else_branch = e () => (float[512] b) {
                    b = Loop (n, "", x) <body = l (int64 i, bool g, float[512] v)
                        => (bool m, float[512] u) { m = Identity (g)  u = Add (v, w) }> }> }""",
        w=noise(512, seed=1),
    )
    runs = [{"c": np.array(c), "n": np.array(3), "x": noise(512)} for c in (True, False)]
    assert sorted(check(shop, model, *runs)) == ["If", "onnxc", "onnxc", "onnxc"]


def test_strings_and_sizes_that_depend_on_data(shop):
    model = parse(
        """g (string[n] s, float[n] x) => (string[?] t, int64[1, ?] i) {
            keep = Greater (x, zero)  i = NonZero (keep)
            j = StringConcat (s, end)  t = Compress (j, keep) }""",
        zero=floats(0),
        end=texts("é"),
    )
    runs = [{"s": texts("a", "", "ccc"), "x": x} for x in (floats(1, 1, -1), floats(0, 0, 0))]
    assert check(shop, model, *runs) == ["onnxc"]


def test_what_it_refuses_is_left(shop):
    model = parse(
        """g (float[2, 4, 4] x) => (float[2, 4, 4] y) {
            a = Add (x, w)  b = com.microsoft.MaxpoolWithMask <kernel_shape = [1]> (a, mask)
            c = Mul (a, b)  d = com.microsoft.MaxpoolWithMask <kernel_shape = [1]> (c, mask)
            y = Sub (d, a) }""",
        w=noise(4, 4),
        mask=np.ones((2, 4, 4), np.int32),
    )
    plan = check(shop, model, {"x": noise(2, 4, 4)})
    assert plan == ["onnxc", "MaxpoolWithMask", "onnxc", "MaxpoolWithMask", "onnxc"]


def test_a_sequence_does_not_cross_the_boundary(shop):
    model = parse(
        "g (float[4] x) => (seq(float[?]) y) { a = Exp (x)  y = SplitToSequence (a) }",
    )
    assert check(shop, model, {"x": noise(4)}) == ["onnxc", "SplitToSequence"]


def test_threads_share_a_session():
    session, runs = open_session(LAYER), [{"x": noise(rows, 64)} for rows in range(500, 540)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds), runs))
    for feeds, result in zip(runs, results, strict=True):
        assert_same(result, reference(LAYER, feeds))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_short_launches_on_a_pool_of_any_size(threads):
    steps = "".join(f"p{i} = MatMul (x{i}, w)  x{i + 1} = Tanh (p{i}) " for i in range(40))
    model = parse(
        f"g (float[8, 256] x0) => (float[8, 256] x40) {{ {steps} }}", w=noise(256, 256) / 32
    )
    session, feeds = open_session(model, threads=threads), {"x0": noise(8, 256)}
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: session.run(None, feeds), range(60)):
            assert_same(result, reference(model, feeds), tolerance=1e-4)


def test_options():
    exact, rounded = (open_session(LAYER, precision=p).run(None, FEEDS) for p in ("f32", "bf16"))
    assert_same(rounded, exact, tolerance=2e-2)
    assert not np.array_equal(rounded, exact)
    for own, text in (
        ({"speed": "11"}, "no option 'speed'"),
        ({"memory_budget": "much"}, "takes a size"),
        ({"memory_budget": "100"}, "the budget is 100 B"),
    ):
        with pytest.raises(Exception, match=text):
            open_session(LAYER, **own)


def test_a_run_over_the_budget_fails():
    model = parse(
        "g (float[n, 64] x) => (float[m] y) { i = NonZero (x)  f = Cast <to = 1> (i)"
        "  y = ReduceSum <keepdims = 0> (f, one) }",
        one=np.array([1]),
    )
    session = open_session(model, memory_budget="1MiB")
    with pytest.raises(Exception, match="budget"):
        session.run(None, {"x": noise(10_000, 64)})
    assert_same(session.run(None, FEEDS), reference(model, FEEDS))


DEPLOYED = """
import os, numpy, onnxruntime
onnxruntime.register_execution_provider_library("onnxc", os.path.abspath("libonnxc_provider.so"))
providers = [("OnnxcExecutionProvider", {"trust_context": "1"})]
session = onnxruntime.InferenceSession("layer_ctx.onnx", None, providers, enable_fallback=False)
numpy.save("y.npy", session.run(None, {"x": numpy.load("x.npy")})[0])
"""


@pytest.mark.parametrize(("embeds", "own"), [("1", {}), ("0", {}), ("0", {"memory_budget": "9MB"})])
def test_a_context_model_needs_no_compiler(shop, model_cache, embeds, own):
    entries = {"ep.context_enable": "1", "ep.context_embed_mode": embeds}
    (made := shop.folder / "made").mkdir()
    open_session(shop.save(LAYER, "made/layer.onnx"), entries, **own)
    (made / "layer.onnx").unlink()
    shutil.rmtree(model_cache)
    folder = made.rename(shop.folder / "deployed")
    shutil.copy(onnxc.ort.library_path(), folder)
    np.save(folder / "x.npy", FEEDS["x"])
    subprocess.run([sys.executable, "-c", DEPLOYED], cwd=folder, check=True)
    assert_same([np.load(folder / "y.npy")], reference(LAYER, FEEDS))
    assert not model_cache.exists()

    path = folder / "layer_ctx.onnx"
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext"]
    with pytest.raises(Exception, match="trust_context=1"):
        open_session(path)
    [code] = [path] if embeds == "1" else folder.glob("layer_onnxc_*.so")
    code.write_bytes(code.read_bytes().replace(b"\x7fELF", b"\x7fELG"))
    with pytest.raises(Exception, match="damaged"):
        open_session(path, trust_context="1")


def test_a_c_program_splits_a_model_with_a_custom_op(shop):
    example, toolchain = ROOT / "docs/examples/onnxruntime", TOOLS.parent
    headers = next(toolchain.glob("include/onnxruntime/**/onnxruntime_c_api.h")).parent
    library = [f"-L{toolchain}/lib", f"-Wl,-rpath,{toolchain}/lib", "-lonnxruntime"]
    command = [TOOLS / "clang", *STRICT, "-isystem", headers, example / "main.c", *library]
    subprocess.run([*command, "-o", shop.folder / "main"], check=True)
    model = shop.save(onnx.parser.parse_model((example / "model.onnxtxt").read_text()))
    command = [shop.folder / "main", onnxc.ort.library_path(), model]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "9 14 15 12\n"
    assert shop.cli("cache").count(" compile ") == 2


def test_the_libraries_need_only_glibc_and_show_only_their_entry_points():
    for library in Path(onnxc.ort.library_path()).parent.glob("libonnxc_[cp]*.so"):
        listing = subprocess.check_output([TOOLS / "llvm-readelf", "-d", library], text=True)
        needed = {
            line.split("[")[1].split(".")[0] for line in listing.splitlines() if "NEEDED" in line
        }
        assert needed <= {"libc", "libm", "libdl", "librt", "libpthread", "ld-linux-x86-64"}
        symbols = subprocess.check_output([TOOLS / "llvm-nm", "-DUj", library], text=True).split()
        assert 0 < len(symbols) <= 3
