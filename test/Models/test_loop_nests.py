"""The loop nests that move, reduce and select data, at sizes that reach their main loops."""

import numpy as np
import pytest

from harness import assert_same, floats, graph, ints, noise, reference, side_by_side
from tuned import ON_EACH_CPU, session, target

pytestmark = ON_EACH_CPU


def check(shop, cpu, is_free, *cases, opset=21):
    """A case is a body, the shape of x, and constants. A free x is also fed one size larger."""
    models = []
    for body, shape, *rest in cases:
        constants = rest[0] if rest else {}
        free = {"x": constants.pop("free", " ".join("abcde"[: len(shape)]))}
        dims = free["x"].split() + ["."] * len(shape)
        larger = [
            size + 3 * (is_free and dim != ".") for size, dim in zip(shape, dims, strict=False)
        ]
        free["x"] = " ".join(d if d == "." else f"{d}{len(models)}" for d in free["x"].split())
        feeds = [{"x": noise(*sizes)} for sizes in (shape, larger)]
        model = graph(body, feeds[0], opset, free=free if is_free else None, **constants)
        models.append((model, *feeds))
    model, *feeds = side_by_side(models)
    artifact = shop.compile(model, target(cpu))
    serial, parallel = session(cpu, artifact), session(cpu, artifact, threads=3)
    for feed in feeds[: 1 + is_free]:
        result = serial.run(None, feed)
        assert_same(result, reference(model, feed))
        assert_same(parallel.run(None, feed), result, tolerance=0)


either_size = pytest.mark.parametrize("is_free", [False, True])


@either_size
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_has_an_interior_and_a_border(shop, cpu, mode, is_free):
    body = f'y = Pad <mode = "{mode}"> (x, pads)'
    cases = [
        (body, (3, 9, width), {"pads": ints(0, 2, before, 0, 1, after)})
        for width, before, after in ((5, 3, 4), (77, 1, 9), (300, 17, 0))
    ]
    check(shop, cpu, is_free, *cases, (body, (6, 70, 3), {"pads": ints(1, 2, 0, 1, 2, 0)}))


@either_size
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_alone_and_between_convolutions(shop, cpu, mode, is_free):
    resize = f'Resize <mode = "{mode}">'
    between = f'c = Conv (x, w)  r = {resize} (c, "", scales)  y = Conv (r, w)'
    cases = []
    for down, across in (2, 2), (0.5, 3), (1.5, 0.75):
        common = {"scales": floats(1, 1, down, across), "free": "n . h w"}
        cases += [
            (f'y = {resize} (x, "", scales)', (1, 3, 10, 44), {**common}),
            (between, (1, 20, 6, 8), {**common, "w": noise(20, 20, 1, 1)}),
        ]
    check(shop, cpu, is_free, *cases)


@either_size
def test_rows_that_interleave(shop, cpu, is_free):
    image = {"free": "n . h w"}
    check(
        shop,
        cpu,
        is_free,
        ("y = DepthToSpace <blocksize = 2> (x)", (1, 8, 5, 37), {**image}),
        ('y = DepthToSpace <blocksize = 3, mode = "CRD"> (x)', (1, 27, 4, 19), {**image}),
        ("y = SpaceToDepth <blocksize = 2> (x)", (1, 3, 6, 70), {"free": "n"}),
        ("y = Transpose <perm = [0, 2, 3, 1]> (x)", (2, 3, 9, 41), {**image}),
        ("y = Transpose <perm = [2, 0, 1]> (x)", (9, 41, 3), {"free": "h w"}),
        ("y = Mul (x, c)", (7, 53, 3), {"free": "h w", "c": floats(1, 2, 3)}),
        ("y = Tile (x, times)", (5, 19), {"times": ints(2, 3)}),
        ("n = Neg (x)  y = Concat <axis = 1> (x, n, x)", (90, 1), {"free": "n"}),
    )


@either_size
def test_slices_with_a_step(shop, cpu, is_free):
    cases = [
        (
            "y = Slice (x, from, to, axis, step)",
            (3, 101),
            {
                "from": ints(1 if step > 0 else -1),
                "to": ints(1000 if step > 0 else -1000),
                "axis": ints(1),
                "step": ints(step),
            },
        )
        for step in (2, 3, 4, 9, -1, -2)
    ]
    check(shop, cpu, is_free, *cases)


@either_size
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceL2"])
def test_reductions_along_any_axes(shop, cpu, op, is_free):
    shapes = {
        (0,): (300, 75),
        (1,): (3, 41, 150),
        (2,): (2, 70, 3),
        (-1,): (37, 1003),
        (0, 2): (9, 20, 61),
        (0, 1): (129, 517),
    }
    cases = [
        (f"y = {op} (x, axes)", shape, {"axes": ints(*axes)}) for axes, shape in shapes.items()
    ]
    check(shop, cpu, is_free, *cases)


@either_size
def test_scans_and_extremes_along_any_axis(shop, cpu, is_free):
    cases = [
        case
        for axis in (0, 1, 2)
        for case in (
            (f"y = ArgMax <axis = {axis}> (x)", (5, 33, 70)),
            (f"r = Round (x)  y = ArgMin <axis = {axis}, select_last_index = 1> (r)", (5, 33, 70)),
            ("y = CumSum <reverse = 1> (x, axis)", (5, 33, 70), {"axis": np.int64(axis)}),
        )
    ]
    check(shop, cpu, is_free, *cases)


@either_size
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "LpNormalization"])
def test_short_rows_and_columns(shop, cpu, op, is_free):
    cases = [(f"y = {op} (x)", (75, length), {"free": "n"}) for length in (2, 3, 10)]
    check(shop, cpu, is_free, *cases, (f"y = {op} <axis = 1> (x)", (2, 21, 45)))


@either_size
@pytest.mark.parametrize("before", ["c = Add (x, x)", "c = Conv (x, w)"])
def test_normalizations_of_images_in_either_layout(shop, cpu, before, is_free):
    cases = [
        (
            f"{before}  y = {op} (c, scale, bias)",
            (2, 24, 9, 13),
            {
                "free": "n . h w",
                "w": noise(24, 24, 1, 1),
                "scale": noise(24),
                "bias": noise(24, seed=1),
            },
        )
        for op in ("InstanceNormalization", "GroupNormalization <num_groups = 4>")
    ]
    check(shop, cpu, is_free, *cases)


@either_size
def test_products_with_a_vector(shop, cpu, is_free):
    check(
        shop,
        cpu,
        is_free,
        ("y = MatMul (x, v)", (45, 131), {"free": "n", "v": noise(131)}),
        ("y = Gemm <transB = 1> (v, x)", (45, 131), {"free": "n", "v": noise(1, 131)}),
    )
