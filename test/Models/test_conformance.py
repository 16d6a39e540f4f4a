"""ONNX's own tests: each either passes or is refused as unsupported, and none is wrong."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxc

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
LOWERINGS = "".join(
    path.read_text() for path in (Path(__file__).parents[2] / "passes/Lower").glob("*.cpp")
)
OPS = {"If", "Upsample", *re.findall(r'^ +\{"(\w+)",', LOWERINGS, re.MULTILINE)}
# Those that are inlined from their schema's body, which has only ops from above.
OPS |= {
    "Attention",
    "BlackmanWindow",
    "CenterCropPad",
    "GroupNormalization",
    "HammingWindow",
    "HannWindow",
    "MeanVarianceNormalization",
    "NegativeLogLikelihoodLoss",
    "RMSNormalization",
    "RotaryEmbedding",
    "Shrink",
    "SoftmaxCrossEntropyLoss",
}

# The operands that decide a shape, by position. The suite feeds them at run time.
SHAPE_OPERANDS = {
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "ConstantOfShape": [0],
    "Dropout": [2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
    **{op: [1] for op in OPS if op.startswith("Reduce")},
}

# The only reasons for which a test of implemented ops may be refused.
KNOWN_LIMITS = re.compile(
    r"the type \w+ is not implemented|a tensor of type|only tensors of numbers"
    r"|not implemented for (double|floats|integers|u?int\d+)|training.mode|its output 'Indices'"
    r"|known only at run time|antialias|keep_aspect_ratio_policy|tf_crop_and_resize"
    r"|\((Sequence|Optional)\w*, opset"
)


def cases():
    for suite in SUITES:
        for folder in sorted((DATA / suite).iterdir()):
            nodes = onnx.load(folder / "model.onnx").graph.node
            if "pytorch" in suite or all(n.op_type in OPS and not n.domain for n in nodes):
                yield pytest.param(folder, id=folder.name)


def load(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [onnx.load_tensor(folder / f"{kind}_{i}.pb") for i in range(count)]


@pytest.mark.parametrize("folder", list(cases()))
def test_case(shop, folder):
    model = onnx.load(folder / "model.onnx")
    initialized = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in initialized]
    deciding = {
        name
        for node in model.graph.node
        for position, name in enumerate(node.input)
        if position in SHAPE_OPERANDS.get(node.op_type, [])
    }
    data = folder / "test_data_set_0"
    for position, name in enumerate(names):
        if name in deciding:
            model.graph.initializer.append(onnx.load_tensor(data / f"input_{position}.pb"))
            model.graph.initializer[-1].name = name

    refusal = None
    try:
        onnxc.compile(shop.save(model), shop.folder / "model.so")
    except onnxc.UnsupportedError as error:
        refusal = str(error)
    if refusal:
        assert not folder.parent.name.startswith("pytorch"), refusal
        assert all(KNOWN_LIMITS.search(line) for line in refusal.splitlines() if line[0] != " ")
        pytest.skip(refusal)

    feeds = {
        name: onnx.numpy_helper.to_array(tensor)
        for name, tensor in zip(names, load(data, "input"), strict=True)
        if name not in deciding
    }
    outputs = onnxc.Session(shop.folder / "model.so", threads=1).run(None, feeds)
    for actual, tensor in zip(outputs, load(data, "output"), strict=True):
        expected = onnx.numpy_helper.to_array(tensor)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)
