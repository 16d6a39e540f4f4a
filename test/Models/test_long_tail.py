"""The rarer ops, at sizes and with attributes that ONNX's own tests leave out."""

from multiprocessing import get_context

import numpy as np
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, node, noise, side_by_side

pytestmark = pytest.mark.one_quick_case


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_layers_with_every_input(shop, op, gates, direction):
    ways, hidden = 1 + (direction == "bidirectional"), 19
    constants = {
        "w": noise(ways, gates * hidden, 7) / 3,
        "r": noise(ways, gates * hidden, hidden) / 4,
        "b": noise(ways, 2 * gates * hidden),
        "p": noise(ways, 3 * hidden),
    }
    feeds = [
        {
            "x": noise(steps, len(lengths), 7),
            "lengths": np.array(lengths, np.int32),
            "h": noise(ways, len(lengths), hidden),
            "c": noise(ways, len(lengths), hidden, seed=1),
        }
        for steps, lengths in [(6, (6, 2, 1)), (1, (1,))]
    ]
    inputs, outputs = ["x", "w", "r", "b", "lengths", "h"], "y last"
    extra = {"GRU": {"linear_before_reset": ways - 1}, "LSTM": {"input_forget": ways - 1}}.get(
        op, {}
    )
    if op == "LSTM":
        inputs, outputs = [*inputs, "c", "p"], "y last cell"
    free = {"x": "t n", "lengths": "n", "h": ". n", "c": ". n"}
    model = node(
        op,
        feeds[0],
        outputs,
        inputs,
        free,
        constants,
        direction=direction,
        hidden_size=hidden,
        clip=1.5,
        **extra,
    )
    shop.check(model, *feeds)


def test_recurrent_activations_take_their_parameters_in_turn(shop):
    feeds = {"x": noise(4, 2, 3)}
    model = node(
        "LSTM",
        feeds,
        constants={"w": noise(1, 20, 3), "r": noise(1, 20, 5)},
        hidden_size=5,
        activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 0.1, 2.0],
        activation_beta=[0.4, 0.5],
    )
    shop.check(model, feeds)


@pytest.mark.parametrize(
    ("window", "attributes"),
    [
        ((16,), {"strides": [8], "pads": [4, 4]}),
        ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((2, 5), {"strides": [3, 1], "dilations": [1, 2], "group": 2}),
        ((3, 2), {"strides": [2, 3], "dilations": [2, 1], "group": 4}),
        ((2, 3, 4), {"strides": [2, 2, 3], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_transposed_convolutions(shop, window, attributes):
    feeds = [{"x": noise(2, 4, size, *[5] * (len(window) - 1))} for size in (6, 1)]
    constants = {"w": noise(4, 9, *window), "b": noise(9 * attributes.get("group", 1))}
    shop.check(
        node("ConvTranspose", feeds[0], free={"x": ". . n"}, constants=constants, **attributes),
        *feeds,
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 5, 4), (2, 3, 6, 4)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...j", [(3, 1, 4, 5), (2, 5)]),
        ("iji,jk->k", [(3, 4, 3), (4, 2)]),
        ("Ba,aA", [(2, 3), (3, 4)]),
        ("i, j, -> ji", [(2,), (3,), ()]),
    ],
)
def test_einsum(shop, equation, shapes):
    feeds = {f"x{k}": np.asarray(noise(*shape, seed=k)) for k, shape in enumerate(shapes)}
    expected = [np.einsum(equation, *feeds.values())]
    shop.check(node("Einsum", feeds, equation=equation), feeds, expected=expected)


@pytest.mark.parametrize("length", [1, 7, 64, 400, 1001])
def test_fourier_transforms_of_any_length(shop, length):
    x = noise(3, 450, 2, 2).astype(np.float64)
    y = np.fft.fft(x[..., 0] + 1j * x[..., 1], length, axis=1)
    model = graph("y = DFT (x, n, axis)", {"x": x}, n=np.array(length), axis=np.array(1))
    shop.check(model, {"x": x}, expected=[np.stack([y.real, y.imag], -1)], tolerance=1e-13)


@pytest.mark.parametrize("length", [2, 65, 97, 400, 512, 1009, 1018])
def test_fourier_transforms_of_real_floats(shop, length):
    x = noise(5, length, 1)
    body = """half = DFT <onesided = 1> (x, "", axis)  whole = DFT (x, "", axis)
        back = DFT <inverse = 1> (whole, "", axis)"""
    model = graph(body, {"x": x}, outputs="half whole back", axis=np.array(1))
    exact = x[..., 0].astype(np.float64)
    expected = [
        np.stack([y.real, y.imag], -1).astype(np.float32)
        for y in (np.fft.rfft(exact), np.fft.fft(exact), exact)
    ]
    artifact = shop.check(model, {"x": x}, expected=expected, tolerance=2e-6)
    real_bins = [0] if length % 2 else [0, length // 2]
    for spectrum in onnxc.Session(artifact).run(["half", "whole"], {"x": x}):
        assert not spectrum[:, real_bins, 1].any()


def test_a_short_time_transform_with_a_window(shop):
    feeds = [{"x": noise(2, n, 1)} for n in (1000, 128)]
    constants = {"step": np.array(40), "window": np.hanning(128).astype(np.float32)}
    shop.check(node("STFT", feeds[0], free={"x": ". n"}, constants=constants), *feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_grid_may_point_anywhere(shop, mode):
    feeds = {"x": noise(2, 3, 5, 7), "grid": 2 * noise(2, 9, 11, 2)}
    wild = feeds | {"grid": np.resize(floats(np.nan, np.inf, -1e30, 3e9, 0), (2, 9, 11, 2))}
    model, feeds, wild = side_by_side(
        (node("GridSample", feeds, mode=mode, padding_mode=padding), feeds, wild)
        for padding in ("zeros", "border", "reflection")
    )
    session = onnxc.Session(shop.check(model, feeds, tolerance=1e-4))
    assert [y.shape for y in session.run(None, wild)] == [(2, 3, 9, 11)] * 3


def test_a_tie_outside_the_image_is_rounded_before_it_is_reflected(shop):
    grid = floats([-1.5, 0], [1.5, 0]).reshape(1, 1, 2, 2)  # At -1.5 and 4.5.
    feeds = {"x": floats(10, 11, 12, 13).reshape(1, 1, 1, 4), "grid": grid}
    model = node("GridSample", feeds, mode="nearest", padding_mode="reflection")
    shop.check(model, feeds, expected=[floats(11, 13).reshape(1, 1, 1, 2)])


@pytest.mark.parametrize("ratio", [0, 2])
def test_regions_of_interest(shop, ratio):
    regions = floats([1, 2, 30, 17], [-3, -5, 9, 50], [8, 8, 8, 8.5], [20, 3, 41, 9])
    feeds = {"x": noise(2, 3, 12, 20), "r": regions, "i": ints(1, 0, 0, 1)}
    attributes = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5}
    shop.check(node("RoiAlign", feeds, sampling_ratio=ratio, **attributes), feeds)
    feeds = {"x": feeds["x"], "r": np.insert(regions, 0, feeds["i"], axis=1)}
    shop.check(node("MaxRoiPool", feeds, pooled_shape=[2 + ratio, 3], spatial_scale=0.5), feeds)


def test_scatters_apply_their_updates_in_order(check):
    operands = {"x": noise(5, 1100), "i": ints([-1], [2], [4], [0]), "u": noise(4, 1100)}
    reductions = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
    reductions["none"] = lambda _, update: update
    expected = [operands["x"].copy() for _ in reductions]
    for y, combine in zip(expected, reductions.values(), strict=True):
        for [row], update in zip(operands["i"], operands["u"], strict=True):
            y[row] = combine(y[row], update)
    body = " ".join(f'{name} = ScatterND <reduction = "{name}"> (x, i, u)' for name in reductions)
    check(body, operands, expected, outputs=" ".join(reductions))


def test_a_scatter_out_of_range_fails_the_run(shop):
    feeds = {"x": noise(3, 4), "i": ints([0, 4]), "u": noise(1, 2)}
    with pytest.raises(onnxc.InvalidError, match="index 4 is out of range for a dimension of 4"):
        shop.session(node("ScatterElements", feeds, axis=1)).run(None, feeds)


@pytest.mark.parametrize(
    ("op", "outputs", "attributes"),
    [
        ("MaxPool", "y i", {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 1, 1, 0]}),
        ("MaxPool", "y i", {"kernel_shape": [2, 2], "dilations": [2, 1], "storage_order": 1}),
        ("LpPool", "y", {"kernel_shape": [3, 3], "p": 3, "auto_pad": "SAME_UPPER"}),
        ("GlobalLpPool", "y", {"p": 1}),
        ("LRN", "y", {"size": 3, "alpha": 0.5}),
        ("Det", "y", {}),
    ],
)
def test_ops_on_a_batch_of_images(shop, op, outputs, attributes):
    feeds = {"x": noise(2, 5, 7, 7)}
    shop.check(node(op, feeds, outputs, free={"x": "n"}, **attributes), feeds)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("antialias", [0, 1])
def test_a_free_dimension_scales_by_any_factor(shop, mode, antialias):
    feeds = [{"x": noise(1, 2, h, 20)} for h in (10, 37)]
    attributes = {"mode": mode, "antialias": antialias, "exclude_outside": antialias}
    scales = {"s": floats(1, 1, 0.3, 1.7)}
    model = node(
        "Resize",
        feeds[0],
        inputs=["x", "", "s"],
        free={"x": ". . h"},
        constants=scales,
        **attributes,
    )
    shop.check(model, *feeds, tolerance=1e-4)


def test_one_scale_in_a_list_of_free_length_needs_no_axis(shop):
    feeds = {"x": noise(5), "s": floats(0.1)}
    shop.check(node("QuantizeLinear", feeds, free={"s": "n"}), feeds)


def test_cropping_and_padding_to_a_shape_of_32_bits(shop):
    feeds = {"x": floats([1, 2, 3, 4, 5]), "shape": np.array([2, 2], np.int32)}
    shop.check(node("CenterCropPad", feeds), feeds, expected=[floats([2, 3], [0, 0])])


# ---- Random numbers


def draws(session, count=1, feeds=None):
    return [session.run(None, feeds or {}) for _ in range(count)]


def test_random_ops_are_neither_folded_nor_merged_and_follow_the_seed(shop):
    body = "a = RandomUniform <shape = [30000]> ()  b = RandomUniform <shape = [30000]> ()"
    artifact = shop.compile(graph(body, {}, outputs="a b"))
    first, second = draws(onnxc.Session(artifact, threads=1, seed=5), 2)
    assert np.abs(np.corrcoef([*first, *second]) - np.eye(4)).max() < 0.03
    assert_same(draws(onnxc.Session(artifact, threads=3, seed=5), 2), [first, second], tolerance=0)
    assert not np.array_equal(draws(onnxc.Session(artifact, seed=6))[0], first)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_only_what_has_a_seed_repeats_in_another_session_or_a_forked_child(shop):
    body = "a = RandomNormal <shape = [8]> ()  b = RandomNormal <shape = [8], seed = 0.0> ()"
    artifact, fork = shop.compile(graph(body, {}, outputs="a b")), get_context("fork")

    def repeats(seed):
        session, queue = onnxc.Session(artifact, seed=seed), fork.Queue()
        child = fork.Process(target=lambda: queue.put(session.run(None, {})))
        child.start()
        others = [queue.get(timeout=60), onnxc.Session(artifact, seed=seed).run(None, {})]
        child.join()
        return (np.array(others) == session.run(None, {})).all(axis=2).tolist()

    assert repeats(None) == [[False, True]] * 2
    assert repeats(0) == repeats(7) == [[True, True]] * 2


def test_the_command_line_repeats_a_seed_and_verify_gives_one(shop):
    artifact = shop.compile(graph("y = RandomUniform <shape = [8]> ()", {}))

    def drawn(*flags):
        shop.cli("run", artifact, "--output-dir=.", *flags)
        return (shop.folder / "output_0.pb").read_bytes()

    assert drawn() != drawn()
    assert drawn("--seed=0") == drawn("--seed=0")
    shop.cli("verify", artifact.with_suffix(".onnx"))


def test_a_loop_draws_anew_in_each_trip(shop):
    body = """y = Loop (m, "") <body = g (int64 i, bool c) => (bool d, float[1] r) {
        d = Identity (c)  r = RandomNormal <shape = [1], seed = 3.0> () }>"""
    [[y]] = draws(shop.session(graph(body, {}, m=np.array(50))))
    assert len(np.unique(y)) == 50


@pytest.mark.parametrize(
    ("op", "x", "mean", "deviation"),
    [
        ("RandomUniformLike <low = 2.0, high = 5.0> (x)", 0, 3.5, 0.75**0.5),
        ("RandomNormalLike <mean = -1.0, scale = 3.0, dtype = 11> (x)", 0, -1, 3),
        ("Bernoulli (x)", 0.2, 0.2, 0.4),
        ("Dropout (x, ratio, yes)", 1, 1, 3**0.5),
    ],
)
def test_random_numbers_have_their_distribution(shop, op, x, mean, deviation):
    feeds = {"x": np.full(200_000, x, np.float32)}
    model = graph(f"y = {op}", feeds, ratio=np.float32(0.75), yes=np.array(True))
    [[y]] = draws(shop.session(model), feeds=feeds)
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=deviation / 80)


def test_classes_are_drawn_by_their_probability(shop):
    chances = floats([0.1, 0, 0.6, 0.3], [0, 0, 0, 1])
    with np.errstate(divide="ignore"):
        feeds = {"x": np.log(chances) + 50}
    [[y]] = draws(shop.session(node("Multinomial", feeds, sample_size=50_000)), feeds=feeds)
    np.testing.assert_allclose(
        [np.bincount(row, minlength=4) / 50_000 for row in y], chances, rtol=0.04
    )


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("image", [(3, 5), (2, 4, 3)])
def test_an_affine_grid_for_any_batch(shop, corners, image):
    feeds = [
        {"theta": noise(batch, len(image), len(image) + 1), "size": ints(batch, 2, *image)}
        for batch in (1, 3)
    ]
    free = node("AffineGrid", feeds[0], free={"theta": "batch"}, align_corners=corners)
    first, size = {"theta": feeds[0]["theta"]}, {"size": feeds[0]["size"]}
    fixed = node("AffineGrid", first, constants=size, align_corners=corners)
    shop.check(*side_by_side([(free, *feeds), (fixed, first, first)]))
