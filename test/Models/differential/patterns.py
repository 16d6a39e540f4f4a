"""Steps that spell what a rule fuses, about half of them with one slip."""

import numpy as np

from differential import layers
from differential.builder import need
from differential.graphs import Tensor
from differential.ops import code_of, static

KIN = ["Add Sub Mul", "Div Mul", "Erf Tanh Sigmoid", "Neg Abs Identity", "Sqrt Exp"]
KIN += ["ReduceMean ReduceSum ReduceMax", "Softmax LogSoftmax", "LessOrEqual Less Greater"]


class Speller:
    """Adds ops as the builder does. A float among the inputs is a constant."""

    def __init__(self, g, length):
        self.g, self.until_slip = g, g.between(0, 2 * length)

    def __call__(self, kind, *inputs, **named):
        g = self.g
        like = next(t for t in inputs if isinstance(t, Tensor) and t.dtype != bool)
        inputs = [g.constant(t, like.dtype) if isinstance(t, float) else t for t in inputs]
        if kind in ("Add", "Mul"):
            g.random.shuffle(inputs)
        self.until_slip -= 1
        if self.until_slip == -1:
            kind = self.slip(kind, inputs, named)
        result = g.op(kind, *inputs, **named)
        need(result.rank >= like.rank or "Reduce" in kind)
        return result

    def slip(self, kind, inputs, named):
        g = self.g
        at = g.between(0, len(inputs) - 1)
        axis = next((name for name in ("axis", "axes") if name in named), None)
        match g.between(0, 5):
            case 0:
                return g.pick(*next((k.split() for k in KIN if kind in k.split()), [kind]))
            case 1 if kind in ("Sub", "Div", "Concat"):
                inputs.reverse()
            case 2 if inputs[at].is_constant and inputs[at].is_float:
                inputs[at] = g.constant(
                    inputs[at].values[0] * g.pick(-1, 1.25, 2), inputs[at].dtype
                )
            case 3 if axis:
                other = g.axis(inputs[0].rank)
                named[axis] = other if axis == "axis" else [other]
            case 4 if len(inputs) == 2 and kind in ("Add", "Sub", "Mul"):
                inputs[at] = g.partner(inputs[1 - at])
            case _ if inputs[at].is_float:
                inputs[at] = g.alike(inputs[at].shape, inputs[at].dtype)
        return kind


def gelu(g):
    x, op = g.tensor(kinds="f"), Speller(g, 7)
    if g.chance(0.4):
        x = op("Add", x, g.weight(x.shape[-1:], x.dtype))
    if g.chance(0.5):
        curve = op("Erf", g.pick(lambda: op("Div", x, 2**0.5), lambda: op("Mul", x, 0.5**0.5))())
    else:
        cube = op("Pow", x, 3.0) if g.chance(0.5) else op("Mul", x, op("Mul", x, x))
        curve = op("Tanh", op("Mul", op("Add", x, op("Mul", cube, 0.044715)), (2 / np.pi) ** 0.5))
    rest = op("Add", curve, 1.0)
    a, b = g.random.sample([x, rest], 2)
    op("Mul", op("Mul", a, 0.5), b) if g.chance(0.5) else op("Mul", op("Mul", a, b), 0.5)


def gated(g):
    x, op, width = g.tensor(1, kinds="f"), Speller(g, 3), g.pick(1, 8, 33, 64)
    gate = layers.projection(g, x, width) if g.chance(0.7) else x
    active = op("Mul", gate, op("Sigmoid", gate))
    if gate is not x:
        op("Mul", active, layers.projection(g, x, width))


def norm(g):
    x, op = g.tensor(1, kinds="f"), Speller(g, 9)
    axes = g.pick([x.rank - 1], [x.rank - 1], g.axes(x.rank))
    if g.chance(0.4):
        x = op("Add", x, g.alike(x.shape, x.dtype))
    if g.chance(0.5):
        x = op("Sub", x, op("ReduceMean", x, axes=axes))
    square = op("Pow", x, 2.0) if g.chance(0.5) else op("Mul", x, x)
    mean = op("ReduceMean", square, axes=axes, keepdims=g.maybe(0, 0.05))
    root = op("Sqrt", op("Add", mean, g.pick(1e-5, 0.01, 0.5)))
    y = op("Div", x, root) if g.chance(0.5) else op("Mul", x, op("Reciprocal", root))
    for kind in ["Mul", "Add"][: g.between(0, 2)]:
        y = op(kind, y, g.weight(x.shape[-1:], x.dtype))


def rotate(g, op, x, cos, sin):
    width, last = static(x.shape[-1]), [x.rank - 1]

    def halves(t):
        ends = [(0, width // 2), (width // 2, g.pick(width, 2**63 - 1))]
        return [op("Slice", t, starts=[a], ends=[b], axes=last) for a, b in ends]

    low, high = halves(x)
    if g.chance(0.6):
        turned = op("Concat", op("Neg", high), low, axis=last[0])
        return op("Add", op("Mul", x, cos), op("Mul", turned, sin))
    cos, sin = halves(cos)[0], halves(sin)[0]
    real = op("Sub", op("Mul", low, cos), op("Mul", high, sin))
    return op("Concat", real, op("Add", op("Mul", high, cos), op("Mul", low, sin)), axis=last[0])


def heads(g, op, count, groups, width):
    """Q, K and V: projections of one tensor, or else any."""
    if g.chance(0.5):
        x, parts = g.tensor(3, 3, dtype=np.dtype("f4")), []
        for n in count * groups, count, count:
            y = layers.projection(g, x, n * width)
            y = op("Add", y, g.weight([n * width])) if g.chance(0.5) else y
            y = g.op("Reshape", y, g.constant([0, 0, n, width]))
            parts.append(op("Transpose", y, perm=[0, 2, 1, 3]))
        return parts
    batch, (queries, keys) = g.pick(1, 2, g.size()), g.sizes(2)
    shapes = [(count * groups, queries), (count, keys), (count, keys)]
    return [g.alike([batch, *shape, width], np.dtype("f4")) for shape in shapes]


def mask_for(g, op, scores):
    need(scores.rank == 4)
    *batch, queries, keys = scores.shape
    shape = [*(g.pick(size, 1) for size in [*batch, queries]), keys][g.between(0, 2) :]
    low = g.pick(-np.inf, -900.0, -100.0)
    match g.between(0, 3):
        case 0:
            return op("Add", scores, g.alike(shape, scores.dtype))
        case 1:
            return op("Where", g.data(shape, "?"), *g.pick((scores, low), (low, scores)))
        case 2:
            lengths = [g.op("Gather", g.shape_tensor([n]), indices=0) for n in (queries, keys)]
            rows, columns = (g.op("Range", g.constant(0), n, g.constant(1)) for n in lengths)
            sees = op("LessOrEqual", columns, g.op("Unsqueeze", rows, axes=[1]))
            return op("Add", scores, op("Where", sees, g.constant(0, "f4"), low))
    return scores


def attention(g):
    op, count, groups = Speller(g, 14), g.pick(1, 2, 3), g.pick(1, 1, 2, 3)
    width = g.pick(2, 4, 8, 10, 16, 32)
    q, k, v = heads(g, op, count, groups, width)
    if q.shape[2] == k.shape[2] and g.chance(0.4):
        cos, sin = (g.weight([1, 1, q.shape[2], width]) for _ in "cs")
        q, k = (rotate(g, op, x, cos, sin) for x in (q, k))
    if g.chance(0.3):
        past = [k.shape[0], count, g.size(), width]
        k, v = (op("Concat", g.data(past), x, axis=2) for x in (k, v))
    if g.opset >= 23 and g.chance(0.4):
        mask = g.maybe(g.data([q.shape[2], k.shape[2]]))
        is_causal = g.maybe(1)
        # ONNX Runtime hides no key from a single query.
        need(not is_causal or all(value.shape[2] > 1 for value in q.values))
        g.op("Attention", q, k, v, attn_mask=mask, is_causal=is_causal, scale=g.maybe(0.25))
        return

    def repeated(x):
        axis = g.pick(2, 2, 2, 1)
        x = op("Expand", g.op("Unsqueeze", x, axes=[axis]), g.constant([groups] + [1] * (4 - axis)))
        return g.reshape(x, [k.shape[0], count * groups, *k.shape[2:]])

    k, v = (repeated(k), repeated(v)) if groups > 1 else (k, v)
    early = g.chance(0.3)
    q = op("Mul", q, 0.25) if early else q
    scores = op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2]))
    scores = scores if early else op(*g.pick(("Mul", scores, 0.25), ("Div", scores, width**0.5)))
    weights = op("Softmax", mask_for(g, op, scores), axis=3)
    need(all(np.isfinite(value).all() for value in weights.values))
    op("MatMul", weights, v)


def rotary(g):
    x = g.tensor(2, kinds="f")
    angles = [
        g.alike([g.pick(size, 1) for size in x.shape[:-1]] + x.shape[-1:], x.dtype) for _ in "cs"
    ]
    rotate(g, Speller(g, 6), x, *angles)


def layer(g):
    """A product between all that can be folded into it."""
    op = Speller(g, 4)
    if g.chance(0.6):
        x = layers.image(g)
        if g.chance(0.3):
            pads = [g.between(0, 2 if axis > 1 else g.chance(0.1)) for axis in [*range(x.rank)] * 2]
            x = op("Pad", x, pads=pads, mode=g.maybe("edge", 0.1))
        y = layers.conv(g, x)
        channels = [y.shape[1]] + [1] * (y.rank - 2)
    else:
        y = layers.projection(g, g.tensor(2, kinds="f"))
        channels = y.shape[-1:]
    for _ in range(g.between(1, 4)):
        match g.between(0, 5):
            case 0:
                y = layers.batch_norm(g, y)
            case 1 | 2:
                shape = g.pick(channels, channels, [], y.shape[-1:], [y.shape[-2], 1])
                y = op(g.pick("Mul", "Add", "Sub", "Div"), y, g.weight(shape, y.dtype, least=1))
            case 3:
                y = op("Add", y, g.alike(y.shape, y.dtype))
            case 4:
                y = op(g.pick("Relu", "Tanh", "LeakyRelu"), y)
            case 5 if y.rank == 4:
                y = layers.conv(g, y)
                channels = [y.shape[1], 1, 1]


def quantized(g):
    """Scales are powers of two, so each rounding is of an exact number."""

    def parameters(dtype, shape=(), unit=1 / 8):
        scale = unit * 2.0 ** g.numpy.integers(-1, 2, shape)
        zero = g.numpy.integers(0, g.pick(1, 9), shape) + (dtype == "u1") * g.pick(0, 120)
        return g.constant(scale, "f4"), g.constant(zero, dtype)

    is_conv, dtype, kind = g.chance(0.5), g.pick("u1", "u1", "i1"), g.pick("i1", "i1", "u1")
    x = layers.image(g) if is_conv else g.tensor(2, dtype=np.dtype("f4"))
    shape, named = (
        layers.filters(g, x) if is_conv else ([static(x.shape[-1]), g.pick(1, 5, 16, 70)], {})
    )
    axis = g.maybe(g.pick(1 - is_conv, 1 - is_conv, is_conv + 0)) if g.opset >= 13 else None
    of_x, of_y = parameters(dtype), parameters(dtype, unit=2)
    of_w = parameters(kind, () if axis is None else (shape[axis],))
    # With all eight bits, ONNX Runtime's sums of pairs would saturate.
    w = g.weight(shape, kind, least=-20, most=20)
    x = g.op("QuantizeLinear", x, *of_x)
    match g.between(0, 3):
        case 0:
            need(axis != is_conv)
            g.op("QLinearConv" if is_conv else "QLinearMatMul", x, *of_x, w, *of_w, *of_y, **named)
        case 1:
            need(axis is None)
            y = g.op("ConvInteger" if is_conv else "MatMulInteger", x, w, of_x[1], of_w[1], **named)
            g.op("Mul", g.op("Cast", y, to=code_of("f4")), of_x[0])
        case _:
            x = g.op("DequantizeLinear", x, *of_x)
            y = g.op(
                "Conv" if is_conv else "MatMul",
                x,
                g.op("DequantizeLinear", w, *of_w, axis=axis),
                **named,
            )
            y = g.op("Relu", y) if g.chance(0.3) else y
            if y.is_exact:
                y = g.op("DequantizeLinear", g.op("QuantizeLinear", y, *of_y), *of_y)
            if is_conv and g.chance(0.4):
                layers.pool(g, y)


STEPS = [
    gelu,
    gated,
    norm,
    norm,
    rotary,
    attention,
    attention,
    layer,
    layer,
    layer,
    quantized,
    quantized,
]
