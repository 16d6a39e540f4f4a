"""How strategies are chosen: the dump, tuning files, `onnxc tune`, plug-ins and the profile."""

import json
import math
import re
import signal
import subprocess
import time

import numpy as np
import pytest

import onnxc
from harness import BUILD, assert_same, graph, node, noise, reference

FEEDS = {"x": noise(1, 40, 13, 14)}
CONV = node("Conv", FEEDS, constants={"w": noise(40, 40, 3, 3)}, pads=[1, 1, 1, 1])
PRODUCT = graph(
    "y = MatMul (x, w)", {"x": noise(9, 70)}, free={"x": "rows"}, w=noise(70, 40, seed=1)
)
PLUGIN = f"--plugin={BUILD / 'lib/plugins/acme.so'}"


def dump(shop, model, *flags):
    return shop.refusal(model, "--dump=strategies", *flags, status=0)


def write(shop, name, *records, version=1):
    (shop.folder / name).write_text(json.dumps({"version": version, "records": records}))
    return f"--tuning={name}"


def read(shop, name):
    return json.loads((shop.folder / name).read_text())["records"]


# A tuning file lists a variant's values in this order, as release 0.1.0 did.
FIELDS = {
    "matmul.tiles": ["rows", "vectors", "k_blocks"],
    "conv.tiles": ["rows", "vectors", "k_blocks"],
    "conv.winograd": ["output_tile", "rows", "vectors", "tiles_per_block"],
}


def spelled(record):
    fields = zip(FIELDS[record["strategy"]], record["parameters"], strict=True)
    return f"{record['strategy']}({', '.join(f'{name} = {value}' for name, value in fields)})"


@pytest.mark.quick
def test_the_dump_gives_the_losers_with_their_reasons(shop):
    feeds = {"x": noise(1, 8, 9, 9)}
    body = "a = Conv <strides = [2, 2]> (x, w)  y = Softmax <axis = 1> (a)"
    text = dump(shop, graph(body, feeds, w=noise(5, 8, 3, 3)))
    assert "conv(float[1, 8, 9, 9], const float[1, 5, 8, 3, 3]) -> float[1, 5, 4, 4]" in text
    assert "not conv.depthwise: it is not depthwise" in text
    assert "not conv.winograd: it needs one group, and three taps along an axis" in text
    assert re.search(
        r"takes conv.tiles\(rows = \d+, vectors = \d+, k_blocks = 1\) on fma: by priority", text
    )
    assert "not softmax.rows: the axis is not the last\n  takes its plain form" in text


def test_each_variant_that_tuning_tries_is_right_and_can_be_chosen(shop):
    assert "rounds" in shop.cli("tune", shop.save(CONV), "-o", "all.json")
    records, expected = read(shop, "all.json"), reference(CONV, FEEDS)
    winograd = [r["parameters"][0] for r in records if r["strategy"] == "conv.winograd"]
    assert set(winograd) == {2, 4}
    assert len(records) > len(winograd)
    best = min(records, key=lambda record: record["ms"])
    taken = re.search(r"takes .*: measured at (\S+) ms", dump(shop, CONV, "--tuning=all.json"))
    assert float(taken[1]) == pytest.approx(best["ms"], abs=1e-4)
    for record in records:
        assert f"takes {spelled(record)} on fma: measured" in dump(
            shop, CONV, write(shop, "1.json", record)
        )
        artifact = (shop.folder / "refused.so").rename(shop.folder / f"{spelled(record)}.so")
        assert_same(onnxc.Session(artifact).run(None, FEEDS), expected)


def test_an_interrupted_tuning_keeps_its_records_and_goes_on_from_them(shop):
    command = ["tune", shop.save(PRODUCT), "-o", "t.json", "--at=rows=20"]
    with subprocess.Popen([BUILD / "bin/onnxc", *command], cwd=shop.folder) as process:
        while not (shop.folder / "t.json").exists() or len(read(shop, "t.json")) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    kept = read(shop, "t.json")
    assert ": 0 of " in shop.cli(*command, "--time-limit=0")
    assert read(shop, "t.json") == kept
    shop.cli(*command)
    assert all(record in read(shop, "t.json") for record in kept)
    assert ": 0 of 0 rounds" in shop.cli(*command)


@pytest.mark.quick
def test_files_merge_and_what_does_not_apply_is_ignored(shop):
    shop.cli("tune", shop.save(PRODUCT), "-o", "t.json")
    a, b, *_ = read(shop, "t.json")
    first, second = write(shop, "a.json", a | {"ms": 2}), write(shop, "b.json", b | {"ms": 1})
    assert f"takes {spelled(b)}" in dump(shop, PRODUCT, first, second)
    later = write(shop, "c.json", b | {"ms": 3})
    assert f"takes {spelled(a)}" in dump(shop, PRODUCT, first, second, later)

    odd = [a | {"cpu": "other"}, a | {"parameters": [-1, 2**40]}, a | {"strategy": "gone"}]
    text = dump(shop, PRODUCT, write(shop, "odd.json", *odd), "--depfile=d")
    assert "warning: the tuning records for other are ignored" in text
    assert "by priority" in text
    assert "odd.json" in (shop.folder / "d").read_text()


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ("{", 1, "is not JSON"),
        ("[]", 1, "is not a tuning file"),
        ('{"version": 2, "records": []}', 3, "has version 2"),
        ('{"version": 1, "records": [{"cpu": 1}]}', 1, "record 0: expected string"),
    ],
)
def test_a_bad_file_is_refused_and_never_overwritten(shop, content, status, cause):
    (shop.folder / "t.json").write_text(content)
    assert cause in shop.refusal(PRODUCT, "--tuning=t.json", status=status)
    assert cause in shop.cli("tune", shop.save(PRODUCT), "-o", "t.json", status=status)
    assert (shop.folder / "t.json").read_text() == content


def test_a_time_out_of_all_measure_is_written_back_as_a_number(shop):
    times = ["1e40", "1e999", "-1e999"]
    records = ", ".join(
        f'{{"cpu": "other", "op": "{ms}", "strategy": "", "parameters": [], "ms": {ms}}}'
        for ms in times
    )
    (shop.folder / "t.json").write_text(f'{{"version": 1, "records": [{records}]}}')
    shop.cli("tune", shop.save(PRODUCT), "-o", "t.json", "--time-limit=0")
    kept = {each["op"]: each["ms"] for each in read(shop, "t.json") if each["cpu"] == "other"}
    assert kept == {ms: math.copysign(1e15, float(ms)) for ms in times}


def test_what_cannot_be_measured_here_is_refused(shop):
    command = ["tune", shop.save(PRODUCT), "-o", "t.json"]
    assert "for a GPU" in shop.cli(*command, "--ep=cuda", status=3)
    assert "cannot run code for bdver4" in shop.cli(*command, "--cpu=bdver4", status=2)
    assert "no free dimension 'n'" in shop.cli(*command, "--at=n=1", status=2)


@pytest.mark.quick
def test_a_plug_in_adds_a_strategy_a_rule_and_an_ep(shop):
    feeds = {"x": noise(3, 5, 37), "s": noise(3, 5, 1)}
    body = "p = MatMul (x, w)  a = Exp (p)  b = Exp (s)  y = Mul (a, b)"
    model = graph(body, feeds, w=noise(37, 1) / 6)
    assert "acme" in shop.cli("eps", PLUGIN)
    assert shop.trace(model, PLUGIN)["acme-exponentials"].startswith("1 match")
    artifact = shop.compile(model, PLUGIN, "--ep=acme")
    assert shop.strategies(artifact, feeds) == ["acme.dot"]
    assert_same(onnxc.Session(artifact).run(None, feeds), reference(model, feeds))
    assert "acme.dot" not in dump(shop, model, PLUGIN, "--disable=acme.dot,acme-exponentials")


def test_what_is_no_plug_in_is_refused(shop):
    assert "cannot be loaded" in shop.refusal(PRODUCT, "--plugin=missing.so", status=1)
    assert "not a plug-in" in shop.refusal(PRODUCT, f"--plugin={shop.compile(PRODUCT)}", status=1)


def test_the_profile_has_rates_and_a_trace_of_each_trip(shop):
    body = """
        y = Loop (n, "", x) <body = g (int64 i, bool c, float[9, 70] h) => (more, z) {
            more = Identity (c)  z = MatMul (h, w)
        }>
    """
    artifact = shop.compile(graph(body, {"x": noise(9, 70)}, n=np.array(3), w=noise(70, 70)))
    assert "of peak" in shop.cli("bench", artifact, "--runs=2", "--profile")
    shop.cli("bench", artifact, "--runs=2", "--profile=p.json")
    profile = json.loads((shop.folder / "p.json").read_text())
    [kernel] = [kernel for kernel in profile["kernels"] if kernel["strategy"] == "matmul.tiles"]
    flops, size = 2 * 9 * 70 * 70, 4 * 70 * (9 + 70 + 9)
    assert kernel["gflop_per_s"] * kernel["mean_ms"] * 1e6 == pytest.approx(3 * flops)
    assert kernel["gb_per_s"] * kernel["mean_ms"] * 1e6 == pytest.approx(3 * size)
    assert kernel["share_of_peak"] * profile["peak_gflop_per_s"] == pytest.approx(
        kernel["gflop_per_s"]
    )
    assert kernel["share_of_limit"] == pytest.approx(
        max(kernel["share_of_peak"], kernel["gb_per_s"] / profile["copy_gb_per_s"])
    )
    trips = [event for event in profile["traceEvents"] if event["name"] == kernel["name"]]
    assert [(event["ph"], event["args"]["flops"]) for event in trips] == [("X", flops)] * 3
    assert trips[0]["ts"] + trips[0]["dur"] <= trips[1]["ts"]


def test_the_profile_names_a_kernel_that_is_far_from_its_limit(shop):
    """A long formula counts as neither products nor bytes."""
    feeds = {"x": abs(noise(300, 300)).astype(np.float64)}
    artifact = shop.compile(graph("[steep] y = Pow (x, x)", feeds))
    text = shop.cli("bench", artifact, "--runs=3", "--profile", *shop.input_flags(feeds))
    assert re.search(r"far from their limit:\n.*\n.* k0_pow +steep\n", text)


@pytest.mark.parametrize(
    ("flag", "fma"),
    [
        ("--cpu=x86-64-v3", r"vfmadd\d+ps\s+%ymm"),
        ("--cpu=x86-64-v4", r"vfmadd\d+ps\s.*%zmm"),
        ("--triple=aarch64-linux-gnu", r"fmla\s+v\d+\.4s"),
    ],
)
def test_the_inner_loop_keeps_its_tile_in_registers(shop, flag, fma):
    model = graph("y = MatMul (x, w)", {"x": noise(168, 64)}, w=noise(64, 960))
    [tile] = re.findall(
        r"takes matmul.tiles\(rows = (\d+), vectors = (\d+)", dump(shop, model, flag)
    )
    text = shop.compile(model, flag, "--emit=asm", suffix=".s").read_text()
    loops = re.findall(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?)\s\1$", text, re.MULTILINE | re.DOTALL)
    body = max((body for _, body in loops), key=lambda body: len(re.findall(fma, body)))
    assert len(re.findall(fma, body)) == 4 * int(tile[0]) * int(tile[1])
    assert not re.search(r"mm.*\(%rsp\)|\(%rsp\).*mm|q\d+, \[sp", body)


def test_the_tiles_of_a_wider_cpu_run_on_a_narrower_one(shop):
    wide = shop.provider(options={"tiles_of": "x86-64-v4"})
    assert (
        "<16 x float>"
        in shop.compile(CONV, "--cpu=x86-64-v2", wide, "--emit=llvm", suffix=".ll").read_text()
    )
    shop.check(CONV, FEEDS, flags=["--cpu=x86-64-v2", wide])
