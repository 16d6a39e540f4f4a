"""The runtime on the driver, and placement under a budget."""

import ctypes
import gc
import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import onnxc
from harness import Workshop, assert_same, graph, ints, noise, reference
from stand_in import OnDevice

FEEDS = {"ids": ints(3, -1, 0, 7, 7)}


def layers(count=2, width=64):
    body = "h0 = Gather (table, ids)"
    for k in range(count):
        body += f"  p{k} = MatMul (h{k}, w{k})  h{k + 1} = Tanh (p{k})"
    weights = {f"w{k}": noise(width, width, seed=k) / np.float32(width**0.5) for k in range(count)}
    return graph(
        f"{body}  y = Softmax (h{count})",
        FEEDS,
        free={"ids": "n"},
        table=noise(10, width),
        **weights,
    )


def collecting():
    """It has a size that depends on data, a block that grows, and a routine of the host."""
    body = """
        ys = Loop (m, go) <body = g (int64 i, bool c) => (bool more, float[40] y) {
            f = Cast <to = 1> (i)  y = Mul (x, f)  top = ReduceMax <keepdims = 0> (y)
            more = Less (top, limit)
        }>
        best, where = TopK (ys, k)
    """
    feeds = {"m": np.array(10**9), "go": np.array(True), "x": noise(40), "limit": np.array(7, "f")}
    return graph(body, feeds, outputs="best where", k=ints(2)), feeds


@pytest.mark.quick
def test_weights_are_uploaded_once_and_a_bounded_run_allocates_nothing(gpu):
    artifact = gpu.compile(layers(), "--dim=n=1..100")
    first = onnxc.Session(artifact)
    loads, uploads = gpu.calls("cuModuleLoadData"), gpu.calls("cuMemcpyHtoDAsync_v2")
    second = onnxc.Session(artifact)
    assert (gpu.calls("cuModuleLoadData"), gpu.calls("cuMemcpyHtoDAsync_v2")) == (loads, uploads)
    del first
    allocations = gpu.calls("cuMemAlloc_v2")
    for feeds in FEEDS, {"ids": np.arange(100) % 10}:
        assert_same(second.run(None, feeds), reference(layers(), feeds))
    assert gpu.calls("cuMemAlloc_v2") == allocations


def test_damaged_weights_are_not_uploaded(gpu):
    artifact = gpu.compile(layers(), "--weights=external")
    file = artifact.with_suffix(".weights")
    right = file.read_bytes()
    file.write_bytes(right[:-1] + bytes([right[-1] ^ 1]))
    with pytest.raises(onnxc.InvalidError, match="is damaged"):
        onnxc.Session(artifact)
    file.write_bytes(right)
    assert_same(onnxc.Session(artifact).run(None, FEEDS), reference(layers(), FEEDS))


@pytest.mark.parametrize("captures", [True, False])
def test_runs_with_equal_shapes_replay_a_graph_where_the_ep_asks(gpu, captures):
    gpu.flags[0] = gpu.provider("cuda", graph_capture=captures)
    session = gpu.session(layers())
    replays = []
    for ids in ints(1, 2), ints(3, 4), ints(5, 6), ints(7), ints(8), ints(9), ints(0, 1):
        launches, graphs = gpu.calls("cuLaunchKernel"), gpu.calls("cuGraphLaunch")
        assert_same(session.run(None, {"ids": ids}), reference(layers(), {"ids": ids}))
        replays.append(
            gpu.calls("cuLaunchKernel") == launches and gpu.calls("cuGraphLaunch") > graphs
        )
    assert replays == [False, False, captures, False, False, captures, False]


@pytest.mark.one_quick_case
@pytest.mark.parametrize("offset", [0, 8])
def test_the_callers_stream_and_device_pointers(gpu, offset):
    ids, y = OnDevice(FEEDS["ids"], offset), OnDevice(np.zeros((5, 64), np.float32), offset)
    stream = ctypes.c_void_p()
    ids.call("cuStreamCreate", ctypes.byref(stream), 1)
    streams = gpu.calls("cuStreamCreate")
    session = gpu.session(layers(), cuda_stream=stream.value)
    assert gpu.calls("cuStreamCreate") == streams

    run, copies = session.bind({"ids": ids}, {"y": y}), gpu.calls("cuMemcpyDtoDAsync_v2")
    for shift in range(3):
        ids.write(FEEDS["ids"] + shift)
        run()
        assert_same([y.read()], reference(layers(), {"ids": FEEDS["ids"] + shift}))
    # Only what is not aligned for vectors is copied.
    assert gpu.calls("cuMemcpyDtoDAsync_v2") - copies == (6 if offset else 0)
    on_host = np.zeros((5, 64), np.float32)
    session.bind({"ids": ids}, {"y": on_host})()
    assert_same([on_host], [y.read()])
    del session, run
    ids.call("cuStreamDestroy_v2", stream)


class Exported:
    """As PyTorch has it: DLPack, and a stream of its own that only that knows."""

    def __init__(self, array, stream):
        self.array, self.stream = array, stream

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        assert stream == 1
        event = ctypes.c_void_p()
        for call in [
            ("cuEventCreate", ctypes.byref(event), 0),
            ("cuEventRecord", event, self.stream),
            ("cuStreamWaitEvent", None, event, 0),
            ("cuEventDestroy_v2", event),
        ]:
            self.array.call(*call, waits=False)
        # numpy describes an address without reading it.
        view = SimpleNamespace(__array_interface__=self.array.__cuda_array_interface__)
        return np.asarray(view).__dlpack__()


@pytest.mark.parametrize("how", ["default", "interface", "dlpack"])
def test_a_run_waits_for_the_stream_that_writes_its_input(gpu, how):
    ids, y = OnDevice(0 * FEEDS["ids"]), OnDevice(np.zeros((5, 64), np.float32))
    stream = ctypes.c_void_p()
    if how != "default":
        ids.call("cuStreamCreate", ctypes.byref(stream), 1)
    if how == "interface":
        ids.__cuda_array_interface__["stream"] = stream.value
    given = Exported(ids, stream) if how == "dlpack" else ids
    run = gpu.session(layers()).bind({"ids": given}, {"y": y})
    for shift in range(3):  # Launched, captured and replayed.
        ids.start_writing(FEEDS["ids"] + shift, stream)
        run()
        assert_same([y.read()], reference(layers(), {"ids": FEEDS["ids"] + shift}))
    if stream:
        ids.call("cuStreamDestroy_v2", stream)


def test_code_for_sm_90a_runs_on_no_later_gpu(gpu):
    artifact = gpu.compile(layers(), "--gpu=sm_90a")
    gpu.use_device(10, 0)
    with pytest.raises(onnxc.UnsupportedError, match="sm_90a, which runs on no later GPU"):
        onnxc.Session(artifact)


def test_an_artifact_for_the_cpu_refuses_a_device_pointer(gpu):
    session = onnxc.Session(Workshop.compile(gpu, layers()))
    run = session.bind({"ids": OnDevice(FEEDS["ids"])}, {"y": np.zeros((5, 64), np.float32)})
    with pytest.raises(onnxc.InvalidError, match="'ids' must be a tensor on the CPU"):
        run()


def test_a_bad_index_fails_the_run_by_name_and_the_next_one_works(gpu):
    session = gpu.session(layers())
    for _ in range(3):
        with pytest.raises(onnxc.InvalidError, match=r"Gather.*index 10 is out of range .* of 10"):
            session.run(None, {"ids": ints(1, 2, 10, 4, 5)})
        assert_same(session.run(None, FEEDS), reference(layers(), FEEDS))


@pytest.mark.quick
def test_no_driver_no_device_and_an_old_gpu_are_named(gpu):
    artifact, flags = gpu.compile(layers(), "--gpu=sm_90"), gpu.input_flags(FEEDS)
    assert "sm_90 or later" in gpu.cli("inspect", artifact)
    assert "y: float[5, 64]" in gpu.cli("run", artifact, *flags)
    for device, cause in [
        ("sm_86", "compiled for sm_90, and the GPU is the older sm_86"),
        ("none", "there is no device 0"),
    ]:
        gpu.environment["ONNXC_STAND_IN_GPU"] = device
        assert cause in gpu.cli("run", artifact, *flags, status=3)
    (gpu.folder / "libcuda.so.1").write_text("This hides any real one.")
    gpu.environment["LD_LIBRARY_PATH"] = str(gpu.folder)
    assert "libcuda.so.1 cannot be loaded" in gpu.cli("run", artifact, *flags, status=3)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="there is no ptxas")
def test_a_cubin_is_tried_before_the_ptx(gpu):
    gpu.flags.remove("--no-cubin")
    artifact, loads = gpu.compile(layers()), gpu.calls("cuModuleLoadData")
    assert gpu.report()["memory"]["cuda"]["code"] > 0
    assert_same(onnxc.Session(artifact).run(None, FEEDS), reference(layers(), FEEDS))
    assert gpu.calls("cuModuleLoadData") == loads + 2


@pytest.mark.parametrize("case", ["graph", "host"])
def test_a_failure_of_each_call_is_an_error_or_is_made_up_for_and_leaks_nothing(gpu, case):
    model, feeds = (layers(), FEEDS) if case == "graph" else collecting()
    artifact, expected = gpu.compile(model), reference(model, feeds)
    gc.collect()
    objects = gpu.driver.stand_in_live_objects()
    survived = 0
    for number in itertools.count(1):
        start, errors, session = gpu.calls(), [], None
        gpu.driver.stand_in_fail_call(ctypes.c_int64(number))
        try:
            session = onnxc.Session(artifact)
            for _ in range(3):
                assert_same(session.run(None, feeds), expected)
        except onnxc.Error as error:
            errors.append(str(error))
        survived += gpu.calls() - start >= number and not errors
        assert len(errors) <= (gpu.calls() - start >= number)
        assert all(" failed with CUDA_ERROR_" in error for error in errors)
        if errors and session:
            assert_same(session.run(None, feeds), expected)
        del session
        assert gpu.driver.stand_in_live_objects() == objects
        if gpu.calls() - start < number:
            break
    gpu.driver.stand_in_fail_call(ctypes.c_int64(0))
    assert number > 40
    # A capture that fails falls back to launches: at its start, in each, at its end, and after.
    assert survived == (3 + len(gpu.strategies_on("cuda")) if case == "graph" else 0)


@pytest.mark.parametrize("share", [0.75, 0.5, 0.2, 0.01])
def test_a_budget_splits_the_model_between_the_devices(gpu, share):
    model = layers(8, 128)
    gpu.compile(model, "--dim=n=1..8")
    budget = int(share * gpu.report()["memory"]["cuda"]["total"])
    flags = ["--dim=n=1..8", f"--memory-budget={budget}"]
    assert "budget has no room for" in gpu.refusal(model, "--ep=cuda", *flags, status=0)
    assert "on cuda, and the budget is" in gpu.refusal(
        model, "--ep=cuda", "--no-fallback", *flags, status=4
    )

    artifact = gpu.compile(model, *flags)
    report = gpu.report()
    assert gpu.strategies_on("cuda").count("cuda.matmul.tiles") >= int(8 * share) - 1
    assert "matmul.tiles" in gpu.strategies_on("cpu")
    assert [kernel["name"] for kernel in report["kernels"]].count("transfer") <= 4
    assert report["memory"]["cpu"]["weights"] > 0
    assert "driver's own memory" in report["memory"]["cuda"]["not_counted"]
    gc.collect()
    gpu.driver.stand_in_high_water()
    assert_same(onnxc.Session(artifact).run(None, FEEDS), reference(model, FEEDS))
    assert gpu.driver.stand_in_high_water() == report["memory"]["cuda"]["total"] <= budget


@pytest.mark.quick
def test_a_table_that_does_not_fit_leaves_the_layers_on_the_gpu(gpu):
    model = graph(
        "e = Gather (table, ids)  y = MatMul (e, w)", FEEDS, table=noise(9000, 32), w=noise(32, 32)
    )
    gpu.check(model, FEEDS, flags=["--memory-budget=cuda=64KiB", "--memory-budget=cpu=2MiB"])
    gpu.compile(model, "--memory-budget=cuda=64KiB")
    assert (gpu.strategies_on("cpu"), gpu.strategies_on("cuda")) == (
        ["loops"],
        ["cuda.matmul.tiles"],
    )


def test_the_runtime_holds_the_devices_budget(gpu):
    model, feeds = collecting()
    endless = gpu.session(model, "--memory-budget=cuda=16KiB")
    oversized = gpu.session(layers(), cuda_memory_budget=2**16)
    with pytest.raises(onnxc.OverBudgetError, match="on cuda, and the budget is 16384"):
        endless.run(None, feeds | {"limit": np.array(np.inf, "f")})
    with pytest.raises(onnxc.OverBudgetError, match="on cuda, and the budget is 65536"):
        oversized.run(None, {"ids": np.zeros(1000, np.int64)})
    assert_same(endless.run(None, feeds), reference(model, feeds))
    assert_same(oversized.run(None, FEEDS), reference(layers(), FEEDS))


def test_what_the_gpu_cannot_run_is_a_warning_or_if_forbidden_an_error(gpu):
    model = collecting()[0]
    assert "warning: the CPU runs node 'TopK" in gpu.refusal(model, "--ep=cuda", status=0)
    assert "cannot run on the GPU" in gpu.refusal(model, "--ep=cuda", "--no-fallback", status=3)


def test_a_shape_operand_never_visits_the_gpu(gpu):
    feeds = {"x": noise(4, 6), "s": ints(3, 4)}
    model = graph("t = Mul (s, two)  r = Reshape (x, t)  y = Exp (r)", feeds, two=ints(2, 1))
    gpu.check(model, feeds, flags=["--no-fallback"])
    assert gpu.strategies_on("cuda") == ["loops"]


def test_verify_compares_the_gpu_with_the_cpu(gpu):
    assert "matches -O0" in gpu.cli("verify", gpu.save(layers()), *gpu.flags)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--gpu=sm_90"], 2, "--gpu is for the cuda back end"),
        (["--precision=tf32"], 2, "--precision tf32 is for the cuda back end"),
        (["--memory-budget=cuda=1MiB"], 2, "a budget for cuda is for the cuda back end"),
        (["--ep=cuda", "--gpu=hopper"], 2, "takes a name such as sm_90"),
        (["--ep=cuda", "--gpu=sm_80a"], 3, "sm_80a is not supported"),
        (["--ep=cuda", "--gpu=sm_70"], 3, "sm_70 is not supported"),
        (["--ep=cuda", "--gpu=sm_75", "--precision=tf32"], 2, "needs sm_80"),
    ],
)
def test_wrong_flags(gpu, flags, status, cause):
    assert cause in gpu.refusal(layers(), *flags, status=status)
