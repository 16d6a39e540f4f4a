"""Whole models for a GPU: on the stand-in for its driver, and through ptxas."""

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
from harness import ROOT, reference
from reference import Reference
from stand_in import GpuWorkshop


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


@pytest.mark.parametrize("precision", ["f32", "f16", "a file in f16"])
@pytest.mark.parametrize("name", SMALL)
def test_small_models_match(gpu, name, precision):
    build, all_feeds = SMALL[name]
    model = onnx.load(
        Transformer(build, all_feeds, 0, 0, 0).file(f"small-{name}", "torchscript-17")
    )
    expected = [reference(model, feeds) for feeds in all_feeds]
    flags = ["--no-fallback"]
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


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", models.SUITE)
def test_the_suite_assembles_and_spills_nothing(gpu, name, architecture, precision):
    flags = [f"--precision={precision}", "--no-fallback"]
    spills = gpu.assemble(models.SUITE[name].file(), architecture, *flags)
    assert set(spills.values()) == {0}


def test_the_packed_check_needs_only_its_folder(gpu):
    folder = gpu.folder / "check"
    pack = [ROOT / "tools/gpu_check/pack.py", folder, f"--ir={gpu.folder / 'ir'}"]
    subprocess.run([sys.executable, *pack], check=True)
    assert not any(path.is_symlink() for path in folder.rglob("*"))

    def check(*cases):
        command = [sys.executable, "-E", folder / "check.py", "--rounds=1", "--only", *cases]
        return subprocess.run(command, env=gpu.environment, capture_output=True, text=True)

    result = check("kernels-f32", "kernels-tf32", "kernels-f16", "kernels-bf16", "minilm")
    assert (result.returncode, result.stdout.count("matches")) == (0, 5), result
    assert result.stdout.endswith(" ms\n")
    (folder / "kernels-bf16.so").replace(folder / "kernels-f32.so")
    result = check("kernels-f32")
    assert (result.returncode, result.stdout.count("DIFFERS")) == (1, 1), result
