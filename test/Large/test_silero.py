"""Silero VAD's files, whose ranks depend on sizes, against ONNX Runtime over a stream."""

import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest

import onnxc

FILES = ["", "_16k_op15", "_16k_sequence", "_half", "_op18_ifless", "_openvino_16k"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The package would install its own PyTorch, so only its wheel is fetched."""
    place = tmp_path_factory.mktemp("silero")
    fetch = ["pip", "download", "--quiet", "--no-deps", "--dest", place, "silero-vad==6.2.3"]
    subprocess.run([sys.executable, "-m", *fetch], check=True)
    with zipfile.ZipFile(next(place.glob("*.whl"))) as wheel:
        wheel.extractall(place)
    return place / "silero_vad/data"


def sound(batch, samples, step):
    """A hum that swells, with some noise."""
    time = (step * samples + np.arange(samples)) / 16000
    pitches = 120 + 40 * np.arange(batch)[:, None]
    hum = sum(np.sin(2 * np.pi * k * pitches * time) / k for k in range(1, 9))
    hiss = np.random.default_rng(step).standard_normal((batch, samples))
    return (0.02 * step * hum + 0.01 * hiss).astype(np.float32)


@pytest.mark.parametrize("suffix", FILES)
def test_a_stream_with_its_state_fed_back(folder, tmp_path, suffix):
    path = folder / f"silero_vad{suffix}.onnx"
    onnxc.compile(path, tmp_path / "model.so")
    sessions = onnxc.Session(tmp_path / "model.so"), onnxruntime.InferenceSession(path)
    shapes = {port.name: port.shape for port in sessions[1].get_inputs()}
    states = [name for name in shapes if name not in ("input", "sr")]
    batches = [1] if shapes["input"][0] == 1 else [1, 3]
    rates = [16000, 8000] if "sr" in shapes and "16k" not in suffix else [16000]
    worst = 0
    for batch in batches:
        for rate in rates:
            sizes = [[n if isinstance(n, int) else batch for n in shapes[name]] for name in states]
            kept = [[np.zeros(shape, np.float32) for shape in sizes] for _ in sessions]
            for step in range(10):
                feed = {"input": sound(batch, 576 * rate // 16000, step)}
                feed |= {"sr": np.array(rate)} if "sr" in shapes else {}
                ours, theirs = (
                    session.run(None, feed | dict(zip(states, own, strict=True)))
                    for session, own in zip(sessions, kept, strict=True)
                )
                kept = [ours[1:], theirs[1:]]
                for got, wanted in zip(ours, theirs, strict=True):
                    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
                    worst = max(worst, np.abs(got - wanted).max())
    print(f"largest difference: {worst:.1e}")


@pytest.mark.parametrize("suffix", FILES)
def test_a_stream_with_its_state_kept(folder, tmp_path, suffix):
    path = folder / f"silero_vad{suffix}.onnx"
    onnxc.compile(path, tmp_path / "model.so", options=["--state=auto"])
    ours, theirs = onnxc.Session(tmp_path / "model.so"), onnxruntime.InferenceSession(path)
    given = [port.name for port in ours.get_inputs()]
    state = {
        port.name: np.zeros([n if isinstance(n, int) else 1 for n in port.shape], np.float32)
        for port in theirs.get_inputs()
        if port.name not in given
    }
    assert state
    for step in range(10):
        feed = {"input": sound(1, 576, step)} | ({"sr": np.array(16000)} if "sr" in given else {})
        wanted, *following = theirs.run(None, feed | state)
        state = dict(zip(state, following, strict=True))
        np.testing.assert_allclose(ours.run(None, feed), [wanted], rtol=1e-4, atol=1e-4)
