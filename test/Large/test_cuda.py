"""Whole models for a GPU: on the stand-in for its driver, and through ptxas."""

import itertools
import json
import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from transformer_exports import Transformer, decoder, text

import models
import onnxc
from harness import ROOT, reference
from reference import Reference
from stand_in import ARCHITECTURES, GpuWorkshop


@pytest.fixture
def gpu(tmp_path):
    return GpuWorkshop(tmp_path)


def small_resnet():
    from torchvision.models import resnet

    return resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], num_classes=50)


small_llama = partial(
    decoder,
    "llama",
    vocab_size=8192,
    hidden_size=384,
    intermediate_size=512,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=3,
)

SMALL = {
    "resnet": (small_resnet, [models.noise(1, 3, 64, 64)]),
    "bert": (partial(models.bert, 2, 96), [text(2, 9), text(1, 70)]),
    "llama": (
        small_llama,
        [text(b, s, p, 2, positions=True) for b, s, p in [(2, 5, 7), (1, 1, 40), (1, 21, 0)]],
    ),
}


def small(name):
    export = Transformer(*SMALL[name], 0, 0, 0)
    return onnx.load(export.file(f"small-{name}", "torchscript-17"))


@pytest.mark.parametrize("precision", ["f32", "f16", "a file in f16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", SMALL)
def test_small_models_match(gpu, name, architecture, precision):
    model, all_feeds = small(name), SMALL[name][1]
    expected = [reference(model, feeds) for feeds in all_feeds]
    flags = ["--no-fallback", f"--gpu={architecture}"]
    if precision == "a file in f16":
        model = convert_float_to_float16(model, keep_io_types=True, op_block_list=[])
        OnnxModel(model).topological_sort()
    else:
        flags.append(f"--precision={precision}")
    session = gpu.session(model, *flags)
    tuned = "cuda.conv.tiles" if name == "resnet" else "cuda.attention.tiles"
    assert tuned in gpu.strategies_on("cuda")
    errors = [
        Reference(wanted, 0).error(output)
        for feeds, outputs in zip(all_feeds, expected, strict=True)
        for output, wanted in zip(session.run(None, feeds), outputs, strict=True)
    ]
    print(f"{np.max(errors):.0e}")
    assert np.max(errors) <= (1e-4 if precision == "f32" else 1e-2)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 1e-2)])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_small_decoder_keeps_its_state(gpu, architecture, precision, tolerance):
    model, feeds = small("llama"), text(1, 75, 0, 2, positions=True)
    feeds["attention_mask"][:] = 1
    logits = reference(model, feeds)[0]
    flags = ["--no-fallback", f"--gpu={architecture}", f"--precision={precision}"]
    pairs = zip(model.graph.input[3:], model.graph.output[1:], strict=True)
    flags += [f"--state={past.name}={present.name}" for past, present in pairs]
    session = gpu.session(model, "--context=128", *flags)
    for start, end in itertools.pairwise([0, 70, 71, 72, 73, 75]):
        [got] = session.run(None, {"input_ids": feeds["input_ids"][:, start:end]})
        assert Reference(logits[:, start:end], 0).error(got) <= tolerance


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", models.SUITE)
def test_the_suite_has_no_spills_and_no_bank_conflicts(gpu, name, architecture, precision):
    model, flags = models.SUITE[name], [f"--precision={precision}", "--no-fallback"]
    assert set(gpu.assemble(model.file(), architecture, *flags).values()) == {0}
    if name == "bert-base":
        uses_wgmma = "wgmma.mma_async" in (gpu.folder / "k.ptx").read_text()
        assert uses_wgmma == ((architecture, precision) == ("sm_90a", "f16"))
    gpu.cli("compile", model.file(), "-o", "m.so", *gpu.flags, f"--gpu={architecture}", *flags)
    session = onnxc.Session(gpu.folder / "m.so")
    counts = gpu.counts_of(lambda: session.run(None, model.feeds()))
    assert any(kernel["shared_requests"] for kernel in counts.values()) or name in ("mlp", "lstm")
    assert not [kernel for kernel, own in counts.items() if own["bank_conflicts"]]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_packed_check_needs_only_its_folder(gpu, architecture):
    folder = gpu.folder / "check"
    pack = [ROOT / "tools/gpu_check/pack.py", folder, f"--gpu={architecture}"]
    subprocess.run([sys.executable, *pack], check=True)
    assert not any(path.is_symlink() for path in folder.rglob("*"))

    def check(*cases):
        command = [sys.executable, "-E", folder / "check.py", "--rounds=1", "--only", *cases]
        environment = gpu.environment | {"ONNXC_STAND_IN_GPU": "sm_90"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        print(result.stdout)
        rows = result.stdout.splitlines()[2 : 2 + len(cases)]
        return result.returncode, [row.split()[1] for row in rows]

    cases = json.loads((folder / "cases.json").read_text())
    quick = [name for name, case in cases.items() if not case["is_timed"]]
    assert check(*quick) == (0, ["matches"] * len(quick))
    (folder / "kernels-bf16.so").replace(folder / "kernels-f32.so")
    assert check("kernels-bf16", "kernels-f32", "state") == (1, ["FAILS", "DIFFERS", "matches"])
