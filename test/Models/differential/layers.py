"""Steps that add a heavy op: products, windows, normalizations and recurrences."""

import numpy as np

from differential.builder import need
from differential.ops import least, static


def image(g, dtype=None):
    """Sometimes one that is large enough for threads, strips and Winograd's algorithm."""
    if g.chance(0.25):
        shape = [g.pick(1, 1, g.size()), g.pick(3, 8, 16, 20, 32, 40), g.pick(14, 23, 40, g.size())]
        g.pool.append(g.data([*shape, g.pick(9, 16, 28)], dtype or "f4"))
        return g.pool[-1]
    return g.tensor(*g.pick((4, 4), (4, 4), (3, 5)), dtype=dtype or np.dtype("f4"))


def window(g, x, dilates=True):
    count = x.rank - 2
    kernel = [g.pick(1, 3, 3)] * count if g.chance(0.6) else [g.between(1, 5) for _ in x.shape[2:]]
    named = {
        "strides": g.maybe([g.pick(1, 2, 2, 3) for _ in kernel], 0.35),
        "dilations": g.maybe([g.between(1, 2) for _ in kernel], 0.2 * dilates),
    }
    if not named["dilations"] and g.chance(0.2):
        # With a stride beyond the kernel, SAME would ask for negative padding.
        need(all(s <= k for s, k in zip(named["strides"] or kernel, kernel, strict=True)))
        named["auto_pad"] = g.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    else:
        named["pads"] = [g.pick(k // 2, k // 2, g.between(0, k - 1)) for k in kernel * 2]
    pads = named.get("pads", [0] * 2 * count)
    for axis, (k, d) in enumerate(zip(kernel, named["dilations"] or [1] * count, strict=True)):
        need(least(x.shape[2 + axis]) + pads[axis] + pads[count + axis] > (k - 1) * d)
    return kernel, named


def filters(g, x):
    """The shape of a convolution's weights, and its attributes."""
    channels, (kernel, named) = static(x.shape[1]), window(g, x)
    group = g.pick(1, 1, 1, channels, 2 - channels % 2)
    need(channels > 0)
    count = group * (g.pick(1, 1, 2) if group == channels > 1 else g.pick(1, 3, 8, 16, 19, 32, 50))
    return [count, channels // group, *kernel], named | {"group": group}


def conv(g, x=None):
    x = x or image(g)
    shape, named = filters(g, x)
    return g.op("Conv", x, g.weight(shape, unit=1 / 16), B=g.maybe(g.weight(shape[:1])), **named)


def conv_transpose(g):
    x = image(g)
    (count, each, *kernel), named = filters(g, x)
    weights = g.weight([x.shape[1], min(count // named["group"], 8), *kernel])
    extra = [g.between(0, stride - 1) for stride in named["strides"] or [1] * len(kernel)]
    need(each > 0)
    g.op(
        "ConvTranspose",
        x,
        weights,
        output_padding=g.maybe(extra) if "pads" in named else None,
        **named,
    )


def pool(g, x=None):
    x = x or image(g)
    kind = g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool", None)
    if not kind:
        return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    need(all(map(least, x.shape[2:])))  # A window of padding alone has no defined value.
    kernel, named = window(g, x, dilates=kind == "MaxPool")
    if named["dilations"]:  # A window could hold padding alone.
        named["pads"] = None
        reaches = zip(x.shape[2:], kernel, named["dilations"], strict=True)
        need(all(least(size) > (k - 1) * d for size, k, d in reaches))
    # Before opset 19, ONNX Runtime counts what a last window has beyond the padding.
    if "pads" in named and (kind == "MaxPool" or g.opset >= 19):
        named["ceil_mode"] = g.maybe(1, 0.3)
    if kind == "AveragePool":
        named["count_include_pad"] = g.maybe(1)
    results = 2 if kind == "MaxPool" and g.chance(0.15) else 1
    return g.op(kind, x, results=results, kernel_shape=kernel, **named)


def projection(g, x=None, width=None):
    x = x or g.tensor(1, kinds="fi")
    width = width or g.pick(g.size(), g.size(), 64, 100, 130)
    return g.op("MatMul", x, g.weight([x.shape[-1], width], x.dtype))


def matmul(g):
    x = g.tensor(1, kinds="fi")
    batch = [g.pick(size, size, 1) for size in x.shape[:-2]][g.pick(0, 0, 1) :]
    if g.chance(0.15):
        operands = [x, g.alike(x.shape[-1:], x.dtype)]
    elif g.chance(0.6):
        operands = [x, g.alike([*batch, x.shape[-1], g.size()], x.dtype)]
    else:
        operands = [g.alike([*batch, g.size(), x.shape[-2:][0]], x.dtype), x]
    g.op("MatMul", *operands)


def gemm(g):
    x, a, b, width = g.tensor(2, 2, kinds="f"), g.between(0, 1), g.between(0, 1), g.size()
    weights = g.weight([x.shape[1 - a], width][:: 1 - 2 * b], x.dtype)
    bias = g.weight(g.pick([], [width], [x.shape[a], 1], [x.shape[a], width]), x.dtype)
    scales = {"alpha": g.maybe(0.5), "beta": g.maybe(g.pick(2.0, 0.0))}
    g.op("Gemm", x, weights, C=g.maybe(bias, 0.8), transA=a, transB=b, **scales)


def einsum(g):
    x = g.tensor(1, 4, kinds="f")
    sizes = dict(zip("abcd", x.shape, strict=False))
    left, sizes["z"] = "".join(sizes), g.size()
    right = "".join(g.random.sample(list(sizes), g.between(1, len(sizes))))
    letters = sorted(set(left + right))
    result = "".join(g.random.sample(letters, g.between(0, len(letters))))
    other = g.alike([sizes[letter] for letter in right], x.dtype)
    g.op("Einsum", x, other, equation=f"{left},{right}->{result}")


def batch_norm(g, x=None):
    x = x or g.tensor(2, kinds="f")
    statistics = [g.weight([x.shape[1]], x.dtype, least=low) for low in (-4, -4, -4, 1)]
    return g.op("BatchNormalization", x, *statistics, epsilon=g.maybe(0.01))


def normalize(g):
    x = g.tensor(2, kinds="f")
    axis, epsilon = g.pick(-1, -1, g.axis(x.rank)), g.maybe(0.01)
    along, channels = ([g.weight(s, x.dtype) for _ in "ab"] for s in (x.shape[axis:], x.shape[1:2]))
    match g.between(0, 5):
        case 0 | 1:
            g.op("LayerNormalization", x, *along[: g.between(1, 2)], axis=axis, epsilon=epsilon)
            # ONNX Runtime loses a variance that is far below the mean.
            for value in filter(np.size, x.values):
                rows = value.reshape(*value.shape[:axis], -1).astype(float)
                spread = rows.var(-1)
                need(
                    (
                        (spread == 0) | (rows.mean(-1) ** 2 < 2000 * (spread + (epsilon or 1e-5)))
                    ).all()
                )
        case 2:
            g.op("RMSNormalization", x, along[0], axis=axis, epsilon=epsilon)
        case 3:
            g.op("InstanceNormalization", x, *channels, epsilon=epsilon)
        case 4:
            groups = g.pick(*(n for n in (1, 2, 3, 4) if static(x.shape[1]) % n == 0))
            g.op("GroupNormalization", x, *channels, num_groups=groups, epsilon=0.01)
        case 5:
            g.op("LRN", image(g), size=g.pick(1, 3, 5), alpha=0.25)


def resize(g):
    x, mode = g.tensor(4, 4, dtype=np.dtype("f4")), g.pick("nearest", "nearest", "linear", "cubic")
    scales = [1.0, 1.0, *(g.pick(0.5, 1.0, 2.0, 2.0, 1.5, 4.0) for _ in "hw")]
    need(all(least(size) * scale >= 2 for size, scale in zip(x.shape[2:], scales[2:], strict=True)))
    if g.opset < 11:
        need(mode != "cubic" and min(scales) >= 1)
        scales = np.array(scales, "f4") if g.opset >= 9 else scales
        g.op("Resize" if g.opset == 10 else "Upsample", x, scales=scales, mode=mode)
        return
    named = {
        "coordinate_transformation_mode": g.pick(None, "asymmetric", "pytorch_half_pixel"),
        "nearest_mode": g.pick(None, "floor", "ceil", "round_prefer_ceil"),
        "roi": g.constant([], "f4") if g.opset < 13 else None,
    }
    if mode != "nearest" and g.chance(0.3):  # A position is then rounded, and may be a tie.
        named["coordinate_transformation_mode"] = "align_corners"
    g.op("Resize", x, scales=np.array(scales, "f4"), mode=mode, **named)


def grid_sample(g):
    x = g.tensor(4, 4, dtype=np.dtype("f4"))
    grid = g.data([x.shape[0], *g.sizes(2), 2], least=-10, most=10)
    named = {"mode": g.maybe("nearest"), "align_corners": g.maybe(1)}
    need(all(least(size) > 1 for size in x.shape[2:]))
    g.op("GridSample", x, grid, padding_mode=g.pick(None, "border", "reflection"), **named)


def recurrent(g):
    x, (kind, gates) = g.tensor(3, 3, kinds="f"), g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    hidden, direction = g.pick(1, 3, 8, 17), g.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    named = {
        "W": g.weight([ways, gates * hidden, x.shape[2]], x.dtype, unit=1 / 16),
        "R": g.weight([ways, gates * hidden, hidden], x.dtype, unit=1 / 16),
        "B": g.maybe(g.weight([ways, 2 * gates * hidden], x.dtype)),
        "sequence_lens": g.maybe(g.data([x.shape[1]], "i4", 1, least(x.shape[0])), 0.3),
        "initial_h": g.maybe(g.data([ways, x.shape[1], hidden], x.dtype)),
        "linear_before_reset": g.maybe(1) if kind == "GRU" else None,
    }
    g.op(kind, x, results=g.between(1, 2), hidden_size=hidden, direction=direction, **named)


STEPS = [conv, conv, conv, pool, pool, projection, projection, matmul, matmul, normalize, normalize]
STEPS += [conv_transpose, gemm, einsum, batch_norm, resize, grid_sample, recurrent]
