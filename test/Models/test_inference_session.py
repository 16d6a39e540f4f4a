"""`import onnxc as ort`, held to what ONNX Runtime does."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxc as ort
from harness import assert_same, floats, graph, noise, parse, reference
from onnxc.capi import onnxruntime_pybind11_state as errors

pytestmark = pytest.mark.usefixtures("model_cache")

FEEDS = {"x": noise(3, 64)}
LAYER = parse(
    """g (float[batch, 64] x) => (float[batch, 32] y, float[?, 32] z)
    { z = MatMul (x, w)  y = Relu (z) }""",
    w=noise(64, 32),
)
ENDLESS = parse(
    """g (int64 n, float[64] x) => (float[64] y) {
        y = Loop (n, "", x) <body = b (int64 i, bool c, float[64] v) => (bool d, float[64] u) {
            d = Identity (c)  u = Cos (v) }> }"""
)


def described(ports):
    return [(port.name, port.shape, port.type) for port in ports]


def with_defaults():
    return parse(
        "g (float[2] x, float[2] a, float[2] b) => (float[2] y) { p = Mul (x, a)  y = Add (p, b) }",
        a=floats(2, 3),
        b=floats(10, 20),
    )


@pytest.mark.quick
@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_session_is_like_onnx_runtimes(shop, form):
    model = onnx.ModelProto()
    model.CopyFrom(LAYER)
    onnx.helper.set_model_props(model, {"labels": "a\nb"})
    path = shop.save(model, "ein Modell ü.onnx")
    ours, theirs = ort.InferenceSession(form(path)), onnxruntime.InferenceSession(path)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs())[0] == described(theirs.get_outputs())[0]
    assert ours.get_outputs()[1].shape == [None, 32]
    assert ours.get_modelmeta().custom_metadata_map == {"labels": "a\nb"}
    assert ours.get_providers() == ["CPUExecutionProvider"]
    for rows in 1, 5:
        for names in None, ["z"], ["z", "y"]:
            feeds = {"x": noise(rows, 64)}
            assert_same(ours.run(names, feeds), theirs.run(names, feeds))


def test_an_initializer_can_be_overridden():
    session = ort.InferenceSession(with_defaults().SerializeToString())
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["a", "b"]
    for more in {}, {"a": floats(5, 6)}, {"b": floats(0, 1)}, {"a": floats(7, 8)}, {}:
        feeds = {"x": floats(1, 2), **more}
        assert_same(session.run(None, feeds), reference(with_defaults(), feeds))


def test_the_flag_keeps_one_input(shop):
    session = shop.session(with_defaults(), "--keep-input=b")
    assert_same(session.run(None, {"x": floats(1, 2), "b": floats(0, 1)}), [floats(2, 7)])
    assert "has no input 'c'" in shop.refusal(with_defaults(), "--keep-input=c", status=2)


def test_errors_have_onnx_runtimes_names(shop):
    unknown = graph("y = acme.Frob (x)", FEEDS).SerializeToString()
    mismatched = graph("y = MatMul (x, x)", FEEDS).SerializeToString()
    for model, error, text in (
        (shop.folder / "none.onnx", errors.NoSuchFile, "none.onnx"),
        (b"<html>", errors.InvalidProtobuf, "HTML"),
        (unknown, errors.NotImplemented, "Frob"),
        (mismatched, errors.InvalidGraph, "MatMul"),
    ):
        with pytest.raises(error, match=text):
            ort.InferenceSession(model)
    session = ort.InferenceSession(LAYER.SerializeToString())
    for names, feeds in (None, {}), (None, {"x": noise(3, 5)}), (["w"], FEEDS):
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feeds)


def test_options_are_accepted_applied_or_refused():
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("unused", 7)
    model = parse("g (float[n] x) => (float[n] y) { y = Add (x, x) }").SerializeToString()
    session = ort.InferenceSession(model, options)
    assert session.get_inputs()[0].shape == [2]
    assert_same(session.run(None, {"x": floats(1e-40, 1)}), [floats(0, 2)], tolerance=0)
    with pytest.raises(errors.NotImplemented, match="register_custom_ops_library"):
        options.register_custom_ops_library("ops.so")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_providers_and_their_options():
    model, own = LAYER.SerializeToString(), "OnnxcExecutionProvider"
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = ort.InferenceSession(model, providers=["CUDAExecutionProvider", own])
    assert session.get_providers() == ort.get_available_providers()
    exact = session.run(None, FEEDS)
    session.set_providers([own], [{"precision": "bf16"}])
    assert_same(session.run(None, FEEDS), exact, tolerance=2e-2)
    assert not np.array_equal(session.run(None, FEEDS)[1], exact[1])
    with pytest.raises(errors.InvalidArgument, match="no option 'speed'"):
        session.set_providers([(own, {"speed": 11})])
    with pytest.raises(errors.Fail, match="budget"):
        session.set_providers([(own, {"memory_budget": "100"})])
    session.set_providers([(own, {"memory_budget": "1MiB"})])
    assert_same(session.run(None, FEEDS), exact)


def test_terminate_ends_its_own_runs_and_others_go_on():
    session, options = ort.InferenceSession(ENDLESS.SerializeToString()), ort.RunOptions()
    endless, brief = ({"n": np.array(n), "x": noise(64)} for n in (2**62, 3))
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(session.run, None, endless, options) for _ in range(2)]
        time.sleep(0.1)
        assert_same(session.run(None, brief), reference(ENDLESS, brief))
        options.terminate = True
        assert [type(run.exception()) for run in runs] == [errors.Fail] * 2
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, brief, options)
    options.terminate = False
    assert_same(session.run(None, brief, options), reference(ENDLESS, brief))


def test_values_and_bindings():
    session, (y, z) = ort.InferenceSession(LAYER.SerializeToString()), reference(LAYER, FEEDS)
    value = ort.OrtValue.ortvalue_from_numpy(FEEDS["x"].copy())
    assert (value.shape(), value.data_type()) == ([3, 64], "tensor(float)")
    assert_same(session.run(None, {"x": value}), [y, z])
    assert_same([session.run_with_ort_values(["z"], {"x": value})[0].numpy()], [z])

    binding, buffer = session.io_binding(), np.zeros_like(z)
    binding.bind_input("x", "cpu", 0, np.float32, value.shape(), value.data_ptr())
    binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, buffer.ctypes.data)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same([buffer, *binding.copy_outputs_to_cpu()], [z, z, y])
    value.update_inplace(-FEEDS["x"])
    session.run_with_iobinding(binding)
    assert_same([buffer], [-z])
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32))
    with pytest.raises(errors.InvalidArgument, match="output 'y'"):
        session.run_with_iobinding(binding)


def test_an_asynchronous_run_calls_back():
    session, done, calls = ort.InferenceSession(LAYER.SerializeToString()), threading.Event(), []
    session.run_async(None, FEEDS, lambda *call: (calls.append(call), done.set()), "mine")
    assert done.wait(60)
    assert_same(calls[0][0], reference(LAYER, FEEDS))
    assert calls[0][1:] == ("mine", "")


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_script_runs_unchanged(shop, is_installed):
    (shop.folder / "script.py").write_text(
        "import sys, numpy, onnxruntime\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument\n"
        "session = onnxruntime.InferenceSession(sys.argv[1])\n"
        "try: session.run(None, {})\n"
        "except InvalidArgument: print(type(session).__module__)\n"
        "print(session.run(None, {'x': numpy.ones(2, 'f')})[0])\n"
    )
    hidden = "import sys, onnxc.ort; sys.modules['onnxruntime'] = None; onnxc.ort.main()"
    start = ["-m", "onnxc.ort"] if is_installed else ["-c", hidden]
    command = [sys.executable, *start, "script.py", shop.save(with_defaults())]
    printed = subprocess.check_output(command, cwd=shop.folder, text=True)
    assert printed == "onnxc._inference\n[12. 23.]\n"


def test_the_package_has_the_compilers_version(shop):
    assert shop.cli("--version") == f"onnxc {ort.__version__}\n"
