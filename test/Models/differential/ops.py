"""Steps that add one op, with whatever it needs around it."""

import numpy as np
from onnx import helper

from differential.builder import OTHER_TYPES, in_run, need

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity
    Log Mish Neg Reciprocal Relu Relu Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt
    Tan Tanh Not BitwiseNot Dropout"""
BINARY = """Add Add Add Add Sub Sub Mul Mul Mul Div Max Min Mean Sum Pow PRelu Equal Greater Less
    GreaterOrEqual LessOrEqual And Or Xor BitwiseAnd BitwiseOr BitwiseXor"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Max Mean Mean Min Prod Sum Sum Sum SumSquare"
FAR = [2**31 - 1, 2**63 - 1, -(2**63), -(2**31), 1000]


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def least(size):
    return min(in_run([size], 0) + in_run([size], 1))


def static(size):
    need(isinstance(size, int))
    return size


def unary(g):
    g.op(g.pick(*UNARY.split()), g.tensor())


def special(g):
    """No other step gets a number that is not finite."""
    x = g.tensor(kinds="f")
    quotient = g.op("Div", x, g.data(x.shape, x.dtype, least=0, most=1, unit=1))
    quotient.is_exact, quotient.shadows = x.is_exact, quotient.values
    sides = {"detect_negative": g.maybe(0), "detect_positive": g.maybe(0)}
    g.op("IsNaN", quotient) if g.chance(0.5) else g.op("IsInf", quotient, **sides)


def activation(g):
    x, alpha = g.tensor(kinds="f"), g.maybe(g.pick(0.25, 0.5, 2.0))
    kind, named = g.pick(
        *((kind, {"alpha": alpha}) for kind in ("Elu", "Celu", "LeakyRelu", "ThresholdedRelu")),
        ("Selu", {"alpha": alpha, "gamma": g.maybe(1.5)}),
        ("HardSigmoid", {"alpha": alpha, "beta": g.maybe(0.25)}),
        ("Shrink", {"bias": alpha, "lambd": g.maybe(1.0)}),
        ("Gelu", {"approximate": g.maybe("tanh")}),
        ("Clip", {"min": g.maybe(g.pick(0.0, -1.0, 2.0)), "max": g.maybe(g.pick(6.0, 0.5))}),
    )
    g.op(kind, x, **named)


def binary(g):
    x, kind = g.tensor(), g.pick(*BINARY.split())
    other = g.pick(g.partner, g.partner, g.partner, lambda x: g.tensor(dtype=x.dtype))(x)
    if g.chance(0.15):
        other = g.constant(g.pick(0, 1, 1, 2, 0.5, 3), x.dtype)
    operands = [x, other] if kind == "PRelu" or g.chance(0.6) else [other, x]
    if kind in ("Max", "Min", "Sum", "Mean"):
        operands = [*operands, g.partner(x)][: g.between(1, 3)]
    if kind in ("Div", "Pow") and not x.is_float:
        operands = [x, g.weight(other.shape, x.dtype, least=1, most=3)]
    result = g.op(kind, *operands)
    need(kind != "PRelu" or result.shape == x.shape)  # Its slope broadcasts one way only.


def remainder(g):
    x = g.tensor(kinds="fiu")
    divisor = g.weight(x.shape[-1:], x.dtype, **g.pick({"least": 1}, {"most": -2}))
    g.op("Mod", x, divisor, fmod=1 if x.is_float else g.maybe(1))


def shift(g):
    x = g.tensor(kinds="u")
    g.op("BitShift", x, g.weight(x.shape[-1:], x.dtype, most=7), direction=g.pick("LEFT", "RIGHT"))


def where(g):
    x = g.tensor()
    g.op("Where", g.partner(x, np.dtype(bool)), *g.random.sample([x, g.partner(x)], 2))


def casts(g):
    """Often there and back. A float that an integer cannot hold has no defined result."""
    x = first = g.tensor()
    for dtype in [g.pick("f4", "f4", *OTHER_TYPES), first.dtype][: g.between(1, 2)]:
        if x.is_float and np.dtype(dtype).kind in "iu":
            limits, numbers = np.iinfo(dtype), np.append(*x.values).astype(float)
            need(((numbers >= limits.min) & (numbers <= limits.max)).all())
        x = g.op("Cast", x, to=code_of(dtype))


def reduce(g):
    x, kind = g.tensor(kinds="fiu"), g.pick(*REDUCTIONS.split())
    axes = g.maybe(g.axes(x.rank), 0.85) if x.rank else None
    need(x.is_float or kind in ("Sum", "Max", "Min", "L1", "SumSquare"))
    if kind == "Prod":  # A part of it must not overflow, in whatever order it is taken.
        logarithms = (np.log10(np.abs(value, dtype=float).clip(1)) for value in x.values)
        need(all((each.sum(axes and tuple(axes)) < 30).all() for each in logarithms))
    g.op("Reduce" + kind, x, axes=axes, keepdims=g.pick(0, 1, None))


def positions(g):
    x = g.tensor(1, kinds="fiu")
    named = {"keepdims": g.maybe(0), "select_last_index": g.maybe(1, 0.3)}
    g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x.rank), **named)


def top_k(g):
    x = g.tensor(1, kinds="fi")
    axis = g.axis(x.rank)
    k = g.between(min(least(x.shape[axis]), 1), least(x.shape[axis]))
    named = {"K": [k]} if g.opset >= 10 else {"k": k}
    g.op("TopK", x, results=2, axis=axis, largest=g.maybe(0, 0.3), **named)


def cumulative(g):
    x = g.tensor(1, kinds="fi")
    g.op("CumSum", x, axis=g.axis(x.rank), exclusive=g.maybe(1), reverse=g.maybe(1))


def softmax(g):
    x = g.tensor(1, kinds="f")
    kind = g.pick("Softmax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
    g.op(kind, x, axis=g.pick(x.rank - 1, g.axis(x.rank)))


def transpose(g):
    x = g.tensor(1)
    g.op("Transpose", x, perm=g.maybe(g.random.sample(range(x.rank), x.rank), 0.9))


def reshape(g):
    """Joins or splits axes, and spells the result in any way that Reshape knows."""
    x = g.tensor(1)
    shape = x.shape
    for _ in range(g.between(1, 2)):
        at = g.between(0, len(shape) - 1)
        if g.chance(0.5):
            a, b = (int(np.prod(in_run(shape[at : at + 2], run))) for run in (0, 1))
            shape[at : at + 2] = [a if a == b else -1]
        else:
            size = shape[at]
            factors = [f for f in (2, 3, 4, 8) if isinstance(size, int) and size % f == 0]
            factor = g.pick(1, *factors, *factors)
            shape[at : at + 1] = g.random.sample(
                [factor, size // factor if factor > 1 else size], 2
            )
    if g.chance(0.2):
        g.random.shuffle(shape)
    if g.chance(0.3):
        shape[g.between(0, len(shape) - 1)] = -1
    for axis, size in enumerate(shape[: x.rank]):
        shape[axis] = 0 if size == x.shape[axis] and g.chance(0.3) else size
    g.reshape(x, shape)


def reshape_freely(g):
    """To a free size on any axis, which copies if it is zero."""
    x = g.tensor(1, 4)
    shape = [g.pick(*g.symbols or [1]), -1, *x.shape[-1:] * g.between(0, 1)]
    g.reshape(x, g.random.sample(shape, len(shape)))


def ones(g):
    x = g.tensor()
    single = [axis for axis, size in enumerate(x.shape) if size == 1]
    if g.chance(0.2):
        g.op("Flatten", x, axis=g.between(0, x.rank))
    elif single and g.chance(0.6):
        g.op("Squeeze", x, axes=g.random.sample(single, g.between(1, len(single))))
    else:
        g.op("Unsqueeze", x, axes=[g.axis(x.rank + 1)])


def sliced(g):
    x = g.tensor(1)
    axes = g.axes(x.rank)[:2]
    steps = [g.pick(1, 1, 1, 2, 3, -1, -1, -2) if g.opset >= 10 else 1 for _ in axes]

    def end(axis, step, is_start):
        if g.chance(0.5):
            return g.pick(0, 0, 1) if is_start == (step > 0) else g.pick(-1, FAR[1 + (step < 0)])
        return g.between(-least(x.shape[axis]) - 2, least(x.shape[axis]) + 2)

    starts, ends = ([end(*a, s) for a in zip(axes, steps, strict=True)] for s in (True, False))
    if g.chance(0.1):
        g.pick(starts, ends)[0] = g.pick(*FAR)
    g.op(
        "Slice", x, starts=starts, ends=ends, axes=axes, steps=steps if set(steps) != {1} else None
    )


def concat(g):
    x = g.tensor(1)
    axis, parts = g.axis(x.rank), [x]
    for _ in range(g.between(0, 3)):
        shape = x.shape
        shape[axis] = g.pick(shape[axis], g.size())
        parts.insert(g.between(0, len(parts)), g.alike(shape, x.dtype))
    g.op("Concat", *parts, axis=axis)


def split(g):
    x = g.tensor(1)
    axis, count = g.axis(x.rank), g.between(2, 3)
    if g.chance(0.4):
        g.op("Split", x, results=count, axis=axis, num_outputs=count if g.opset >= 18 else None)
        return
    size = static(x.shape[axis])
    cuts = [0, *sorted(g.between(0, size) for _ in range(count - 1)), size]
    g.op("Split", x, results=count, axis=axis, split=np.diff(cuts).tolist())


def repeat(g):
    x = g.tensor()
    if g.chance(0.4):
        g.op("Tile", x, repeats=[g.pick(1, 1, 2, 3) for _ in x.shape])
    else:
        shape = [g.size() if size == 1 else g.pick(size, 1) for size in x.shape]
        g.op("Expand", x, g.shape_tensor(g.sizes(g.pick(0, 0, 1)) + shape))


def pad(g):
    x, mode = g.tensor(1, 4), g.pick(None, None, "reflect", "edge", "wrap")
    need(mode != "wrap" or g.opset >= 19)
    pads = [g.pick(0, 0, 1, 2, 3 if mode else -1) for _ in x.shape * 2]
    need(
        all(
            least(size) > (p if mode else -2 * p) for p, size in zip(pads, x.shape * 2, strict=True)
        )
    )
    value = {"constant_value" if g.opset >= 11 else "value": None if mode else g.maybe(2.0)}
    g.op("Pad", x, pads=pads, mode=mode, **value)


def gather(g):
    x = g.tensor(1)
    axis = g.axis(x.rank)
    if g.chance(0.7):
        g.op("Gather", x, g.indices(g.sizes(g.between(0, 2)), x.shape[axis]), axis=axis)
    else:
        shape = [g.pick(size, 1) for size in x.shape]
        shape[axis] = g.size()
        g.op("GatherElements", x, g.indices(shape, x.shape[axis]), axis=axis)


def gather_nd(g):
    x = g.tensor(1)
    batch = g.between(0, x.rank - 1) if g.opset >= 12 else 0
    depth = g.between(1, x.rank - batch)
    size = min(map(least, x.shape[batch : batch + depth]))
    shape = [*x.shape[:batch], *g.sizes(g.between(0, 1)), depth]
    g.op(
        "GatherND", x, g.data(shape, "i8", -size, size - 1, constant=0.5), batch_dims=batch or None
    )


def scatter(g):
    """An index may come twice only where updates are combined."""
    x, reduction = g.tensor(1, kinds="fi"), g.pick(None, "add", "add", "mul", "max", "min")
    need(reduction in (None, "add", "mul") or g.opset >= 18)
    count = g.size() if reduction else 1
    if g.chance(0.5):
        rows = g.data([count, 1], "i8", 0, least(x.shape[0]) - 1, constant=0.5)
        g.op("ScatterND", x, rows, g.alike([count, *x.shape[1:]], x.dtype), reduction=reduction)
    else:
        axis, shape = g.axis(x.rank), x.shape
        shape[axis] = count
        operands = g.indices(shape, x.shape[axis]), g.alike(shape, x.dtype)
        g.op("ScatterElements", x, *operands, axis=axis, reduction=reduction)


def selection(g):
    """The size of the result depends on data."""
    x = g.tensor(1)
    axis = g.axis(x.rank)
    match g.between(0, 2):
        case 0:
            g.op("NonZero", x)
        case 1:
            g.op("Compress", x, g.alike([x.shape[axis]], np.dtype(bool)), axis=axis)
        case 2:
            g.op("Unique", x, results=g.between(1, 4), axis=g.maybe(axis), sorted=g.maybe(0))


def from_sizes(g):
    x = g.tensor(1, 4)
    shape = g.op("Shape", x)
    size = g.op("Gather", shape, indices=g.axis(x.rank))
    for _ in range(g.between(0, 3)):
        number = g.constant(g.pick(1, 2, 3, 5, -2, -3))
        size = g.op(g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"), size, number)
    match g.between(0, 3):
        case 0:
            fill = helper.make_tensor("", code_of(x.dtype), [1], [1])
            g.op("ConstantOfShape", shape, value=g.maybe(fill))
        case 1:
            g.op(
                "Range",
                *g.random.sample([g.constant(g.between(-2, 2)), size], 2),
                delta=g.pick(1, 2, -1),
            )
        case 2:
            ends = g.op("Unsqueeze", size, axes=[0])
            need(g.opset >= 10)
            g.op("Slice", x, starts=[g.between(-2, 1)], ends=ends, axes=[g.axis(x.rank)])
        case 3:
            g.op("Mul", x, g.op("Cast", g.pick(size, g.op("Size", x)), to=code_of(x.dtype)))


def rearrange(g):
    x = g.tensor(2)
    match g.between(0, 4):
        case 0:
            g.op("Trilu", x, k=g.maybe(g.between(-3, 3)), upper=g.maybe(0))
        case 1:
            g.op("DepthToSpace", g.tensor(4, 4), blocksize=2, mode=g.maybe("CRD"))
        case 2:
            g.op("SpaceToDepth", g.tensor(4, 4), blocksize=g.pick(2, 3))
        case 3:
            time = g.between(0, 1)
            lengths = g.data([x.shape[1 - time]], "i8", 1, least(x.shape[time]), constant=0.5)
            g.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)
        case 4:
            indices = g.data(g.sizes(g.between(1, 2)), "i8", -5 * (g.opset >= 11), 5)
            values = np.array([0.5, 2], "f4")
            g.op("OneHot", indices, depth=g.between(1, 6), values=values, axis=g.between(-1, 1))


def sequence(g):
    x = g.tensor(1)
    axis = g.axis(x.rank)
    if is_split := g.chance(0.5):
        items = g.op("SplitToSequence", x, axis=axis, split=g.maybe(g.between(1, 4)))
    else:
        items = g.op("SequenceConstruct", x, g.alike(x.shape, x.dtype))
    if g.chance(0.5):
        items = g.op("SequenceInsert", items, x, position=g.maybe(g.between(-1, 1)))
    if g.chance(0.3):
        items = g.op("SequenceErase", items, position=g.maybe(g.between(-1, 1)))
    if g.chance(0.5):
        g.op("SequenceAt", items, position=g.between(-2, 1))
    else:
        new_axis = g.maybe(1, 0.3)
        # Only equal shapes can be stacked, which the oracles forget if the tensors are empty.
        need(not (new_axis and is_split) or all(value.size for value in x.values))
        g.op("ConcatFromSequence", items, axis=axis, new_axis=new_axis)


STEPS = [unary] * 5 + [binary] * 9 + [reduce, transpose, reshape, sliced, concat] * 3
STEPS += [activation, casts, softmax, gather, from_sizes, ones, where, split, repeat, pad] * 2
STEPS += [remainder, shift, positions, top_k, cumulative, gather_nd, scatter, selection]
STEPS += [rearrange, sequence, special, reshape_freely]
