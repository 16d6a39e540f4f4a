"""The memory plan, its report, and the budget at compile time and at run time."""

import json
import random
import re
import subprocess

import numpy as np
import pytest

import onnxc
from harness import ROOT, STRICT, assert_same, compiler, floats, graph, ints, noise, sweep
from random_graphs import Network

IMAGE = {"x": noise(1, 8, 64, 64)}


def bottleneck(free=None):
    """Its 1.5 MiB in the middle are far more than what comes in and goes out."""
    body = """
        [widen] a = Conv (x, up)  b = Relu (a)
        [mix] c = Conv <group = 96, pads = [1, 1, 1, 1]> (b, each)
        [narrow] d = Conv (c, down)  y = Softmax (d)
    """
    weights = {"up": noise(96, 8, 1, 1), "each": noise(96, 1, 3, 3), "down": noise(8, 96, 1, 1)}
    return graph(body, IMAGE, free=free, **{name: w / 8 for name, w in weights.items()})


def plan(shop, model, *flags):
    artifact = shop.compile(model, "--report=report.json", *flags)
    report = json.loads((shop.folder / "report.json").read_text())
    return artifact, report, report["memory"]["cpu"]


def smallest_budget(shop, model, *flags):
    message = shop.refusal(model, "--memory-budget=1", *flags, status=4)
    return int(re.search(r"the smallest budget that fits is (\d+) bytes", message)[1])


def run_watched(shop, name, *defines):
    """Runs test/Runtime/watched.c on the artifact, and returns the bytes that it saw taken."""
    sources = [ROOT / "test/Runtime/watched.c", f"{name}.o", "-pthread", *defines]
    command = [compiler("cc", "clang"), "-std=gnu11", *STRICT, "-I.", *sources]
    subprocess.run(command, cwd=shop.folder, check=True)
    return int(subprocess.check_output(shop.folder / "a.out", cwd=shop.folder))


def test_a_crowd_of_live_buffers_stays_apart_at_any_size(shop):
    """There are too many pairs of them to list, and too many offsets for one function."""
    count = 1600
    up = [f"u{i + 1} = Add (u{i}, u0)" for i in range(count)]
    down = [f"d{i} = Add (d{i + 1}, u{i})" for i in reversed(range(count))]
    body = "\n".join([*up, f"d{count} = Identity (u{count})", *down])
    x = np.arange(9 * 16, dtype=np.int32).reshape(9, 16)
    model = graph(body, {"u0": x}, outputs="d0", free={"u0": "n"})
    artifact, _, memory = plan(shop, model, "--dim=n=1..9")
    assert memory["activations"] <= count * x.nbytes
    session = onnxc.Session(artifact)
    for rows in x[:1], x:
        assert_same(session.run(None, {"u0": rows}), [rows * ((count + 1) * (count + 2) // 2)])


@pytest.mark.one_quick_case
@pytest.mark.parametrize("seed", [*range(8), *sweep(range(8, 24))])
def test_random_graphs_keep_their_budgets(shop, seed):
    network, choose = Network(seed), random.Random(seed)
    model, feeds = network.model(free="n" * (seed % 4 == 3)), network.feeds
    threads = choose.choice([1, 3])
    flags = [f"--threads={threads}", f"--weights={choose.choice(['embedded', 'external'])}"]
    flags += ["--dim=n=1..2"] * (seed % 4 == 3)
    expected = shop.session(model, "-O0", *flags).run(None, feeds)
    unconstrained = plan(shop, model, *flags)[2]["total"]
    least = smallest_budget(shop, model, *flags)
    assert least <= unconstrained
    shop.refusal(model, f"--memory-budget={least - 1}", *flags, status=4)

    for budget in {least, choose.randint(least, unconstrained), unconstrained}:
        artifact, _, memory = plan(shop, model, f"--memory-budget={budget}", *flags)
        assert memory["proved"]
        assert memory["total"] <= budget
        session = onnxc.Session(artifact, threads=threads)
        assert session.memory_needed(feeds) <= memory["total"]
        assert_same(session.run(None, feeds), expected, 1e-4)


@pytest.mark.one_quick_case
@pytest.mark.pairwise
@pytest.mark.parametrize("weights", ["embedded", "external"])
@pytest.mark.parametrize("batch", ["1", "1..3"])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_allocates_nothing_and_a_context_what_is_reported(shop, weights, batch, threads):
    flags = [f"--dim=n={batch}", f"--threads={threads}", f"--weights={weights}"]
    source = shop.save(bottleneck(free={"x": "n"}))
    shop.cli("compile", source, "-o", "m.o", "--memory-budget=min", "--report=r.json", *flags)
    memory = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]
    taken = run_watched(shop, "m", f"-DTHREADS={threads}")
    assert memory["activations"] <= taken <= memory["total"] - memory["weights"]


@pytest.mark.quick
def test_the_report_adds_up_and_names_the_peak(shop):
    _, report, memory = plan(shop, bottleneck(), "--disable=cache-strips")
    parts = [memory[part] for part in ("weights", "activations", "workspace", "runtime")]
    assert sum(parts) == memory["total"]
    assert memory["activations"] == memory["peak"] == 2 * 96 * 64 * 64 * 4
    assert memory["peak_node"] == "mix"
    assert memory["ports"] == 2 * IMAGE["x"].nbytes
    assert memory["workspace_sources"]["estimator"] == len(report["kernels"])
    mix = next(kernel for kernel in report["kernels"] if "mix" in kernel["nodes"])
    assert (mix["device"], mix["strategy"]) == ("cpu", "conv.depthwise")


def test_the_dump_and_the_page_show_the_plan(shop):
    model = bottleneck()
    model.graph.node[2].name = "<script>mix"
    flags = ["--dump=memory", "--report=r.html", "--disable=cache-strips"]
    text = shop.cli("compile", shop.save(model), "-o", "m.so", *flags)
    assert "3.0 MiB alive at <script>mix" in text
    page = (shop.folder / "r.html").read_text()
    assert "&lt;script&gt;mix" in page
    assert "conv.depthwise" in page
    assert not re.search(r"<script|<link|src=|https?:", page)
    assert "must end in .json or .html" in shop.refusal(model, "--report=r.txt", status=2)


@pytest.mark.quick
def test_a_tight_budget_gives_pieces_and_says_so(shop):
    # For a CPU with a small cache, the strips that are made for speed would fit already.
    model, tight = bottleneck(), ["--memory-budget=1MiB", "--disable=cache-strips"]
    assert plan(shop, model, "--memory-budget=cpu=4MiB")[1]["given_up"] == []
    text = shop.cli("compile", shop.save(model), "-o", "m.so", *tight)
    assert "computed in pieces" in text
    assert "of a budget of 1.0 MiB" in text
    assert "#define M_MEMORY_BUDGET 1048576" in (shop.folder / "m.h").read_text()
    shop.check(model, IMAGE, flags=tight)


def test_a_refusal_names_the_peak_and_its_buffers(shop):
    """A sort of all elements cannot be split."""
    body = "[fill] a = Exp (x)  [sort] b, i = TopK (a, k)  y = ReduceSum (b)"
    model = graph(body, {"x": noise(1000)}, free={"x": "n"}, k=ints(1000))
    flags = "--dim=n=1000..500000", "--memory-budget=1M", "--report=r.json"
    message = shop.refusal(model, *flags, status=4)
    assert "the peak is at sort" in message
    assert "1.9 MiB for fill, float[" in message
    assert "a smaller --dim for n shrinks the peak" in message
    total = json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["total"]
    assert f"the smallest budget that fits is {total} bytes" in message
    assert not (shop.folder / "refused.so").exists()


def test_weights_can_be_left_out(shop):
    feeds = {"x": noise(2, 300)}
    model = graph("y = MatMul (x, w)", feeds, w=noise(300, 300))
    assert "--weights external" in shop.refusal(model, "--memory-budget=64KiB", status=4)
    shop.check(model, feeds, flags=["--memory-budget=64KiB", "--budget-excludes-weights"])


@pytest.mark.quick
def test_an_oversized_input_is_refused_with_what_it_needs(shop):
    """Only one of its sides is split."""
    artifact = shop.compile(bottleneck({"x": ". . h w"}), "--memory-budget=1MiB")
    session, large = onnxc.Session(artifact, threads=1), {"x": noise(1, 8, 500, 700)}
    needed = session.memory_needed(large)
    with pytest.raises(onnxc.OverBudgetError, match=f"needs {needed} bytes, .* is {2**20}"):
        session.run(None, large)
    assert session.run(None, IMAGE)[0].shape == IMAGE["x"].shape
    onnxc.Session(artifact, threads=1, memory_budget=needed).run(None, large)
    with pytest.raises(onnxc.OverBudgetError):
        onnxc.Session(artifact, threads=1, memory_budget=needed - 1).run(None, large)


RESIDENT = {
    "NonZero": "z = NonZero (x)  f = Cast <to = 1> (z)  r = CumSum (f, one)",
    "a growing Concat": """r = Loop (trips, "", x) <body = g (i, go, u) => (on, v) {
        on = Identity (go)  v = Concat <axis = 0> (u, x) }>""",
    "a scan output": """r = Loop (trips, yes) <body = g (i, go) => (on, v) {
        on = Less (i, trips)  v = Neg (x) }>""",
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", RESIDENT)
def test_resident_memory_stays_within_the_budget(shop, name, threads):
    """The largest of the inputs are over the budget."""
    constants = {"one": np.array(1), "trips": np.array(5), "yes": np.array(True)}
    body = f"{RESIDENT[name]}  y = ReduceMax <keepdims = 0> (r)"
    model = graph(body, {"x": noise(1)}, free={"x": "n"}, **constants)
    budget = 8 << 20
    shop.cli("compile", shop.save(model), "-o", "m.o", f"--memory-budget={budget}")
    sources = [ROOT / "test/Runtime/resident.c", "m.o", "-pthread", f"-DTHREADS={threads}"]
    command = [compiler("cc", "clang"), "-std=gnu11", *STRICT, "-I.", *sources]
    subprocess.run(command, cwd=shop.folder, check=True)
    accepted, growth = map(int, subprocess.check_output(shop.folder / "a.out").split())
    assert 20 <= accepted < 200
    assert budget / 4 < growth <= budget + (1 << 20)


def test_threads_are_as_many_as_fit_unless_asked_for(shop):
    artifact = shop.compile(bottleneck(), "--memory-budget=min")
    onnxc.Session(artifact).run(None, IMAGE)
    shop.cli("run", artifact, *shop.input_flags(IMAGE))
    with pytest.raises(onnxc.OverBudgetError):
        onnxc.Session(artifact, threads=2)


@pytest.mark.parametrize("condition", ['""', "go"])
def test_a_loop_that_never_ends_runs_out_of_budget(shop, condition):
    body = f"""
        ys = Loop (m, {condition}) <body = g (int64 i, bool c) => (bool more, float[4] y) {{
            more = Identity (c)  y = Neg (x)
        }}>
    """
    feeds = {"m": np.array(5), "go": np.array(True), "x": noise(4)}
    session = shop.session(graph(body, feeds, outputs="ys"), "--memory-budget=32MiB")
    for trips in 10**9, 2**63 - 1:
        with pytest.raises(onnxc.OverBudgetError, match="budget"):
            session.run(None, feeds | {"m": np.array(trips)})
        assert session.run(None, feeds)[0].shape == (5, 4)


def test_an_entry_of_a_profile_that_matches_no_node_is_reported(shop):
    feeds = {"k": ints(10**5), "x": floats(1)}
    model = graph("[fill] t = Expand (x, k)  [first] u = Exp (t)  [last] y = Neg (u)", feeds)
    entries = {"first": 800_000, "frist": 1, "lats": 0}
    (shop.folder / "used.json").write_text(json.dumps({"version": 1, "workspace": entries}))
    flags = ["-o", "m.so", "--memory-profile=used.json", "--report=r.json"]
    said = shop.cli("compile", shop.save(model), *flags)
    assert "2 entries of the memory profile 'used.json' match no node" in said
    assert "'frist', 'lats'" in said
    assert json.loads((shop.folder / "r.json").read_text())["memory"]["cpu"]["workspace"] >= 800_000


def test_a_recorded_profile_stands_in_for_what_depends_on_data(shop):
    feeds = {"k": ints(10**5), "x": floats(1)}
    model = graph("t = ConstantOfShape (k)  y = Add (t, x)", feeds)
    artifact, _, guessed = plan(shop, model)
    assert not guessed["proved"]
    assert guessed["workspace_sources"]["fallback"] > 0
    shop.cli("run", artifact, *shop.input_flags(feeds), "--memory-profile=used.json")

    artifact, _, memory = plan(shop, model, "--memory-profile=used.json", "--memory-budget=min")
    assert memory["workspace_sources"]["fallback"] == 0
    assert 800_000 <= memory["workspace"] < 810_000
    assert onnxc.Session(artifact).run(None, feeds)[0].sum() == 10**5

    for text, status, reason in [
        ("[", 1, "is not JSON"),
        ("{}", 1, "is not a memory profile"),
        ('{"version": 1, "workspace": {"a": -1}}', 1, "no byte count for 'a'"),
        ('{"version": 2}', 3, "has version 2"),
    ]:
        (shop.folder / "used.json").write_text(text)
        assert reason in shop.refusal(model, "--memory-profile=used.json", status=status)
