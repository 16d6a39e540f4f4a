"""The Python package."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import onnxc
from harness import assert_same, graph, ints, noise

pytestmark = pytest.mark.one_quick_case

FEEDS = {"ids": ints([0, 1], [-1, 2]), "scale": noise(2, 1, 1)}
TABLE = noise(10, 33)


def lookup():
    body = "[lookup] rows = Gather (table, ids)  y = Mul (rows, scale)"
    return graph(
        body, FEEDS, outputs="y rows", free={"ids": "batch seq", "scale": "batch"}, table=TABLE
    )


def expected(feeds):
    return [TABLE[feeds["ids"]] * feeds["scale"], TABLE[feeds["ids"]]]


@pytest.fixture
def session(shop):
    return shop.session(lookup())


def test_the_signature_is_described(session):
    assert session.get_inputs()[0] == onnxc.Port("ids", ["batch", "seq"], "tensor(int64)")
    assert session.get_outputs()[1] == onnxc.Port("rows", ["batch", "seq", 33], "tensor(float)")


def test_outputs_are_picked_by_name_and_outlive_later_runs(session):
    picked = session.run(["rows", "y"], FEEDS)
    session.run(None, FEEDS | {"ids": ints([3], [4])})
    assert_same(picked, expected(FEEDS)[::-1])


def test_inputs_may_be_strided_read_only_swapped_or_lists(session):
    ids = FEEDS["ids"]
    frozen = np.frombuffer(ids.tobytes(), np.int64).reshape(ids.shape)
    for form in np.asfortranarray(ids), frozen, ids.astype(">i8"), ids.tolist():
        assert_same(session.run(None, FEEDS | {"ids": form}), expected(FEEDS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": ints(1, 2)}, r"input 'ids' has shape \[2\], expected \[batch, seq\]"),
        (
            {"scale": noise(2, 1, 4)},
            r"input 'scale' has shape \[2, 1, 4\], expected \[batch, 1, 1\]",
        ),
        ({"scale": noise(3, 1, 1)}, "with batch = 2, .* batch = 3 in input 'scale'"),
        ({"ids": FEEDS["ids"].astype(np.int32)}, "input 'ids' is int32, expected int64"),
        (
            {"ids": ints([0, 10], [1, 2])},
            "node 'lookup': index 10 is out of range for a dimension of 10",
        ),
        ({"ids": ints([0, 1], [-11, 2])}, "node 'lookup': index -11 is out of range"),
        ({"table": TABLE}, "the model has no input 'table'; it has: ids, scale"),
    ],
)
def test_a_wrong_input_is_named_and_the_session_goes_on(session, change, message):
    with pytest.raises(onnxc.InvalidError, match=message):
        session.run(None, FEEDS | change)
    assert_same(session.run(None, FEEDS), expected(FEEDS))


def test_a_bad_index_among_the_lanes_of_a_vector_is_found(shop):
    feeds = {"x": noise(50), "i": np.arange(37)}
    session = shop.session(graph("y = GatherElements (x, i)", feeds))
    for position in 3, 36:
        wrong = feeds["i"].copy()
        wrong[position] = -(2**40)
        with pytest.raises(onnxc.InvalidError, match=f"index {-(2**40)} is out of range"):
            session.run(None, feeds | {"i": wrong})


def test_a_kernel_that_two_nodes_share_names_the_one_that_fails(shop):
    feeds = {"table": TABLE, "i": ints(1, 2), "j": ints(3, 4)}
    body = "[first] y = Gather (table, i)  [second] z = Gather (table, j)"
    session = shop.session(graph(body, feeds, outputs="y z"))
    for indices, node in ("i", "first"), ("j", "second"):
        with pytest.raises(onnxc.InvalidError, match=f"node '{node}': index 10 is out of range"):
            session.run(None, feeds | {indices: ints(0, 10)})


def test_missing_names_are_named(session):
    with pytest.raises(onnxc.InvalidError, match="input 'scale' is missing"):
        session.run(None, {"ids": FEEDS["ids"]})
    with pytest.raises(onnxc.InvalidError, match="no output 'z'"):
        session.run(["z"], FEEDS)


def test_a_budget_refuses_only_the_runs_that_exceed_it(shop):
    session = shop.session(
        graph("a = Softmax (x)  y = MatMul (a, w)", {"x": noise(1, 10)}, free={"x": "n"}, w=TABLE),
        memory_budget=20_000,
    )
    with pytest.raises(onnxc.OverBudgetError, match=r"needs \d+ bytes, and the budget is 20000"):
        session.run(None, {"x": noise(1000, 10)})
    assert session.run(None, {"x": noise(5, 10)})[0].shape == (5, 33)


def test_threads_can_share_a_session(session):
    feeds = [FEEDS | {"ids": np.full((2, 50 * n), n)} for n in range(10)] * 20
    with ThreadPoolExecutor(4) as pool:
        for feed, result in zip(
            feeds, pool.map(lambda f: session.run(None, f), feeds), strict=True
        ):
            assert_same(result, expected(feed))


def test_a_recompiled_artifact_is_loaded_afresh(shop):
    feeds, path, sessions = {"x": noise(3)}, shop.folder / "same.so", []
    for op in "Neg", "Abs":
        onnxc.compile(
            shop.save(graph(f"y = {op} (x)", feeds, free={"x": "n"})), path, dims={"n": (1, 4)}
        )
        sessions.append(onnxc.Session(path))
    assert_same([s.run(None, feeds)[0] for s in sessions], [-feeds["x"], abs(feeds["x"])])


def test_a_file_that_is_no_artifact_is_named(shop):
    artifact = shop.compile(lookup())
    artifact.write_bytes(artifact.read_bytes()[:9000])
    for path, cause in [
        (artifact, "cut off"),
        (shop.save(lookup()), "not a shared library"),
        ("none.so", "No such file"),
    ]:
        with pytest.raises(onnxc.InvalidError, match=cause):
            onnxc.Session(path)


def test_repeated_runs_on_small_arrays_give_arrays_of_their_own(shop):
    model = graph("y = Neg (x)", {"x": noise(2, 3)}, free={"x": "n"})
    session = shop.session(model)
    inputs = [noise(n, 3, seed=seed) for seed, n in enumerate([2, 2, 2, 2, 1, 1, 1, 2])]
    inputs.insert(3, noise(3, 2).T)
    assert_same([session.run(None, {"x": x})[0] for x in inputs], [-x for x in inputs])
    for wrong in {"x": inputs[0].astype("d")}, {"x": inputs[0], "z": inputs[0]}, {"z": inputs[0]}:
        for _ in range(3):
            session.run(None, {"x": inputs[0]})
        with pytest.raises(onnxc.InvalidError):
            session.run(None, wrong)


def test_a_session_pickles_with_its_options_and_its_state(shop, monkeypatch):
    feeds = {"x": noise(2), "sum": noise(2)}
    model = graph("next = Add (sum, x)  y = Mul (next, w)", feeds, outputs="y next", w=noise(2))
    artifact = shop.compile(model, "--state=sum=next", "--weights=external")
    monkeypatch.chdir(shop.folder)
    session, feed = onnxc.Session(artifact.name, threads=1), {"x": feeds["x"]}
    session.run(None, feed)
    monkeypatch.chdir("/")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs = pool.submit(session.run, None, feed).result()
    assert_same(theirs, [2 * feeds["x"] * noise(2)])
    assert_same(session.run(None, feed), theirs, tolerance=0)


def test_a_bound_output_must_be_writable_and_of_its_type(shop):
    feeds = {"x": noise(3)}
    session, frozen = shop.session(graph("y = Neg (x)", feeds)), noise(3)
    frozen.flags.writeable = False
    for wrong in np.zeros(3, np.float64), frozen:
        with pytest.raises(onnxc.InvalidError, match=r"'y' needs a writable tensor\(float\)"):
            session.bind(feeds, {"y": wrong})


def test_a_list_of_integers_must_fit_its_input(shop):
    session = shop.session(graph("y = Identity (x)", {"x": np.zeros(2, np.uint8)}))
    assert session.run(None, {"x": [1, 255]})[0].tolist() == [1, 255]
    for numbers in [1, 256], [-1, 0]:
        with pytest.raises(onnxc.InvalidError, match="a number that uint8 cannot hold"):
            session.run(None, {"x": numbers})


def test_a_wrong_name_of_an_output_leaves_the_state_alone(shop):
    feeds = {"x": noise(1), "past": noise(1)}
    body = "present = Concat <axis = 0> (past, x)  y = Neg (x)"
    model = graph(body, feeds, outputs="y present", free={"past": "n"})
    session = shop.session(model, "--state=auto", "--dim=n=0..4")
    with pytest.raises(onnxc.InvalidError, match="no output 'z'"):
        session.run(["z"], {"x": feeds["x"]})
    assert session.state_length == 0
