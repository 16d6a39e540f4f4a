"""Up to each limit of docs/limits.md a model compiles, and past it it is refused by name."""

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxc
from harness import assert_same, graph, ints, noise

INVALID, UNSUPPORTED = 1, 3
X = {"x": noise(2)}


def chain(step, length, feeds, **options):
    """In a step, @ is the tensor before it and $ the one after."""
    steps = [step.replace("@", f"v{i}").replace("$", f"v{i + 1}") for i in range(length)]
    return graph("\n".join(steps), feeds, outputs=f"v{length}", **options)


def nested_branches(depth):
    body = "y0 = Neg (x)"
    for k in range(depth):
        body = f"""y{k + 1} = If (c) <then_branch = a () => (y{k}) {{ {body} }},
                                      else_branch = b () => (z{k}) {{ z{k} = Abs (x) }}>"""
    return f"""<ir_version: 10, opset_import: ["" : 21]>
               g (float[2] x, bool c) => (y{depth}) {{ {body} }}"""


def field(number, content):
    """In protobuf's binary format. Its Python package would refuse such depths."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def nested_binary(depth):
    def made(name, *nodes):
        return helper.make_graph(nodes, "g", [], [onnx.ValueInfoProto(name=name)])

    def in_graph(k, inner):
        otherwise = made("z", helper.make_node("Abs", ["x"], ["z"]))
        node = helper.make_node("If", ["c"], [f"y{k}"], else_branch=otherwise).SerializeToString()
        attribute = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        node += field(5, attribute.SerializeToString() + field(6, inner))
        return made(f"y{k}").SerializeToString() + field(1, node)

    inner = made("y0", helper.make_node("Neg", ["x"], ["y0"])).SerializeToString()
    for k in range(depth):
        inner = in_graph(k + 1, inner)
    model = graph("", X | {"c": np.array(True)}, outputs="")
    return model.SerializeToString() + field(7, inner)


@pytest.mark.parametrize(
    ("name", "make"),
    [("m.onnxtxt", lambda depth: nested_branches(depth).encode()), ("m.onnx", nested_binary)],
)
def test_subgraphs_nest_200_deep(shop, name, make):
    (shop.folder / name).write_bytes(make(200))
    shop.cli("compile", name, "-o", "m.so")
    session = onnxc.Session(shop.folder / "m.so")
    assert_same(session.run(None, X | {"c": np.array(True)}), [-X["x"]])
    for depth, message in (201, "nest more than 200 deep"), (2000, "nests too deeply"):
        (shop.folder / name).write_bytes(make(depth))
        assert message in shop.cli("compile", name, "-o", "m.so", status=UNSUPPORTED)


def test_subgraphs_in_json_nest_18_deep(shop):
    def compile_as_json(depth, status):
        path = shop.save(onnx.parser.parse_model(nested_branches(depth)), "m.json")
        return shop.cli("compile", path, "-o", "m.so", status=status)

    compile_as_json(18, 0)
    assert "only 100 brackets deep" in compile_as_json(20, UNSUPPORTED)


@pytest.mark.parametrize("flag", ["--ep-file", "--tuning", "--memory-profile"])
def test_json_that_is_all_brackets(shop, flag):
    (shop.folder / "deep.json").write_text('{"#": "\\"]", "a":' + "[" * 100_000)
    model = graph("y = Neg (x)", X)
    assert "nests too deeply" in shop.refusal(model, flag, "deep.json", status=INVALID)


def test_loops_whose_shapes_grow_nest_8_deep(shop):
    def loops(depth):
        body = "y0 = Neg (c1)"
        for k in range(1, depth + 1):
            body = f"""y{k} = Loop (once, "", x) <body = g (i{k}, g{k}, c{k}) => (g{k}, z{k}) {{
                           {body}  z{k} = Concat <axis = 0> (c{k}, y{k - 1}) }}>"""
        return graph(body, feeds, outputs=f"y{depth}")

    feeds = X | {"once": np.array(1)}
    [y] = shop.session(loops(8)).run(None, feeds)
    assert_same([y], [np.concatenate([X["x"]] * 8 + [-X["x"]])])
    assert "change nest more than 8 deep" in shop.refusal(loops(25), status=UNSUPPORTED)


@pytest.mark.quick
def test_a_tensor_has_up_to_32_axes(shop):
    feeds = {"x": noise(2, *[1] * 30, 3)}
    assert_same(shop.session(graph("y = Transpose (x)", feeds)).run(None, feeds), [feeds["x"].T])
    made = graph("y = Unsqueeze (x, first)", feeds, first=ints(0))
    given, stored = graph("y = Neg (x)", feeds), graph("y = Neg (w)", {}, w=feeds["x"])
    given.graph.input[0].type.tensor_type.shape.dim.add().dim_value = 1
    stored.graph.initializer[0].dims.append(1)
    for model in made, given, stored:
        assert "a rank of 33 is over the limit of 32" in shop.refusal(model, status=UNSUPPORTED)


@pytest.mark.parametrize(
    "body",
    [
        "y = Expand (x, huge)",
        "y = Tile (x, huge)",
        "y = Pad (x, pads)",
        "y = RandomUniform <shape = [4294967296, 4294967296]> ()",
        "y = Range (zero, most, one)",
    ],
)
def test_a_size_that_would_wrap_is_too_large(shop, body):
    constants = {
        "huge": ints(2**32, 2**32),
        "pads": ints(*[2**62] * 4),
        "most": np.array(2**63 - 1),
    }
    model = graph(body, {"x": noise(1, 1)}, zero=np.array(0), one=np.array(1), **constants)
    assert "too " in shop.refusal(model, status=INVALID)


@pytest.mark.quick
def test_a_size_that_would_wrap_in_a_run_fails_it(shop):
    body = "s = Shape (x)  t = Mul (s, s)  y = ConstantOfShape (t)"
    session = shop.session(graph(body, {"x": noise(1, 1)}, free={"x": "n m"}))
    with pytest.raises(onnxc.InvalidError, match="too large"):
        session.run(None, {"x": np.zeros((2**13, 2**12), np.float32)})


def test_a_long_chain_of_crops_keeps_a_short_formula(shop):
    feeds = [{"v0": noise(n)} for n in (70, 60, 3)]
    model = chain(
        "$ = Slice (@, one, far)", 60, feeds[0], free={"v0": "n"}, one=ints(1), far=ints(2**62)
    )
    artifact = shop.check(model, *feeds)
    assert onnxc.Session(artifact).get_outputs()[0].shape == ["max(n - 60, 0)"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.bool_, object])
def test_a_long_chain_of_views_is_copied_now_and_then(shop, dtype):
    step = "$t = Transpose (@)  $ = Slice ($t, last, first, zero, last)"
    x = noise(3, 40).round()
    feeds = {"v0": x.astype(str).astype(object) if dtype is object else x.astype(dtype)}
    model = chain(step, 49, feeds, zero=ints(0), last=ints(-1), first=ints(-99))
    artifact = shop.check(model, feeds, expected=[feeds["v0"].T[::-1]])
    if dtype is np.float32:
        assert len(shop.strategies(artifact, feeds)) == 98 // 32 + 1


def test_a_formula_that_doubles_at_each_node_is_computed_in_the_run(shop):
    step = """$a = Slice (@, one, last, zero, two)  $b = Concat <axis = 0> ($a, @)
              $ = Slice ($b, one, last, zero, two)"""
    feeds = [{"v0": noise(n)} for n in (3000, 2)]
    constants = {"zero": ints(0), "one": ints(1), "two": ints(2), "last": ints(-1)}
    shop.check(chain(step, 16, feeds[0], free={"v0": "n"}, **constants), *feeds)


def test_a_formula_with_too_many_terms_is_refused(shop):
    free = {"x": " ".join(f"d{axis}" for axis in range(20))}
    model = graph("y = Pad (x, pads)", {"x": noise(*[1] * 20)}, free=free, pads=ints(*[1] * 40))
    assert "more than 1024 terms" in shop.refusal(model, status=UNSUPPORTED)


def test_an_index_into_an_empty_table_fails_the_run(shop):
    feeds = {"table": noise(0, 4), "i": ints(0)}
    body = "t = Neg (table)  y = Gather (t, i)"
    session = shop.session(graph(body, feeds, free={"table": "n", "i": "m"}))
    with pytest.raises(onnxc.InvalidError, match="out of range for a dimension of 0"):
        session.run(None, feeds)
    assert session.run(None, feeds | {"i": ints()})[0].shape == (0, 4)
