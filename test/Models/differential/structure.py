"""Steps that put others into a function or a subgraph, and whole graphs."""

import numpy as np
from onnx import AttributeProto, helper

from differential import layers, ops, oracles, patterns
from differential.builder import Builder, need
from differential.graphs import Graph, Node, Tensor, free_tensors, untyped

OPSETS = [21, 13, 18, 11, 23, 17, 9, 20, 12, 14, 22, 7, 19, 10, 16, 23]
# So many graphs in a row have one opset, and can be put into one model.
BATCH = 10


def grow(g, steps):
    for _ in range(20 * steps):
        family = g.pick(*[ops.STEPS] * 11, *[layers.STEPS] * 4, *[patterns.STEPS] * 3, STEPS, STEPS)
        steps -= g.attempt(g.pick(*family))
        if steps == 0:
            return


def refer_to_attribute(g, node, function, call):
    """Makes an attribute of the node one of the function: given, defaulted, or both."""
    attribute = g.pick(*node.attribute)
    need(attribute.type != AttributeProto.GRAPH)
    given = AttributeProto()
    given.CopyFrom(attribute)
    given.name = "it"
    attribute.CopyFrom(AttributeProto(name=attribute.name, type=given.type, ref_attr_name="it"))
    if g.chance(0.5):
        function.attribute_proto.append(given)
        return
    call.attribute.append(given)
    if given.type == AttributeProto.INT:
        function.attribute_proto.append(helper.make_attribute("it", given.i + 1))
    else:
        function.attribute.append("it")


def call(g):
    """ONNX Runtime misreads a function of another opset, so it sees only the nodes of those."""
    with g.aside(
        g.opset if g.is_in_subgraph else g.pick(g.opset, *OPSETS), is_subgraph=False
    ) as nodes:
        grow(g, g.between(1, 2))
        imports = [helper.make_opsetid("", g.opset), helper.make_opsetid("local", 1)]
        usable = g.pool
    need(nodes)
    inputs, outputs = free_tensors(nodes), [t for node in nodes for t in node.outputs]
    name, names = next(g.names), [[t.name for t in some] for some in (inputs, outputs)]
    function = helper.make_function("local", name, *names, [node.proto for node in nodes], imports)
    proto = helper.make_node(name, *names, domain="local")
    if attributed := [node for node in function.node if node.attribute]:
        refer_to_attribute(g, g.pick(*attributed), function, proto)
    inner = [function for node in nodes for function in node.functions]
    g.nodes.append(Node(proto, inputs, outputs, [*inner, function]))
    g.pool += [t for t in outputs if t in usable]


def stand_in(g, values):
    """An input of a subgraph. Only its first values are known, so a float is not exact."""
    values = [np.array(value) for value in values]
    return Tensor(next(g.names), values, values, is_exact=values[0].dtype.kind != "f")


def made_from(g, x, fits):
    """Grows a subgraph from `x`, and returns the last tensor that fits."""
    g.pool.append(x)
    start = len(g.pool)
    grow(g, g.between(1, 3))
    made = [t for node in g.nodes for t in node.outputs]
    return g.op("Identity", [x, *(t for t in g.pool[start:] if t in made and fits(t))][-1])


def add_with_subgraphs(g, kind, inputs, results, subgraphs, oracle=oracles.answer, **attributes):
    """Each subgraph is its inputs, its nodes and its outputs."""
    captured, functions = [], []
    for name, (formal, nodes, outputs) in subgraphs.items():
        protos, described = [node.proto for node in nodes], [t.described() for t in formal]
        for value, tensor in zip(described, formal, strict=True):
            value.CopyFrom(tensor.described([None] * tensor.rank))
        attributes[name] = helper.make_graph(protos, name, described, untyped(outputs))
        captured += [t for t in free_tensors(nodes) if t not in formal]
        functions += [function for node in nodes for function in node.functions]
    names = [next(g.names) for _ in range(results)]
    proto = helper.make_node(kind, [t.name if t else "" for t in inputs], names, **attributes)
    return g.add(Node(proto, [t for t in inputs if t] + captured, [], functions), oracle)


def branch(g):
    x, subgraphs = g.tensor(), {}
    for name in "then_branch", "else_branch":
        with g.aside() as nodes:
            result = made_from(g, x, lambda t: (t.dtype, t.rank) == (x.dtype, x.rank))
        subgraphs[name] = [], nodes, [result]
    condition = g.data([], "?", constant=0.2)
    if x.rank and g.chance(0.3):
        size = g.op("Gather", g.op("Shape", x), indices=0)
        condition = g.op("Greater", size, g.constant(g.between(0, 4)))
    add_with_subgraphs(g, "If", [condition], 1, subgraphs)


def depends_unchecked(nodes, carried):
    """Whether it reaches an op in which ONNX Runtime may not notice that sizes do not fit."""
    reached = {carried}
    for node in nodes:
        if reached.intersection(node.inputs):
            if node.proto.op_type in ("GatherND", "GRU", "LSTM", "RNN"):
                return True
            reached.update(node.outputs)
    return False


def loop(g):
    x, grows = g.tensor(dtype=np.dtype("f4")), g.chance(0.3)
    trips = g.data([], "i8", 0, 3, constant=0.5)
    with g.aside() as nodes:
        trip, goes, carried = (stand_in(g, v) for v in ([0, 0], [True, True], x.values))
        result = made_from(g, carried, lambda t: (t.dtype, t.shape) == (x.dtype, x.shape))
        number = g.op("Cast", trip, to=ops.code_of(x.dtype))
        result = g.op("Add", result, number)
        outputs = [
            g.op("Less", trip, g.constant(g.between(1, 9)))
            if g.chance(0.5)
            else g.op("Identity", goes),
            g.op("Concat", result, x, axis=g.axis(x.rank)) if grows else result,
        ]
        if g.chance(0.5):
            # With no trip, a size that only the body works out has no value.
            is_own = all(trips.values) and not grows
            outputs.append(g.op("Sub", number, result if is_own else x))

    def oracle(model, feeds):
        results = oracles.by_runtime_apart(model, feeds)
        if results and not feeds[trips.name]:  # ONNX Runtime does not know the shape collected.
            results[1:] = [np.zeros((0, *feeds[x.name].shape), x.dtype) for _ in results[1:]]
        elif grows and depends_unchecked(nodes, carried):
            need(oracles.by_reference(model, feeds))
        return results

    body = {"body": ([trip, goes, carried], nodes, outputs)}
    add_with_subgraphs(g, "Loop", [trips, g.constant(True), x], len(outputs) - 1, body, oracle)


def scan(g):
    x = g.tensor(1, dtype=np.dtype("f4"))
    axis = g.between(0, x.rank - 1)
    need(ops.least(x.shape[axis]) > 0 and g.opset >= 9)  # Neither oracle scans no items.
    first = g.alike(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)
    with g.aside() as nodes:
        carried, item = stand_in(g, first.values), stand_in(g, [v.take(0, axis) for v in x.values])
        result = made_from(
            g, g.op("Add", carried, item), lambda t: (t.dtype, t.shape) == (x.dtype, first.shape)
        )
        body = {"body": ([carried, item], nodes, [result, g.op("Sub", result, item)])}
    named = {
        "scan_input_axes": [axis],
        "scan_input_directions": [g.between(0, 1)],
        "scan_output_axes": [g.between(0, x.rank - 1)],
        "scan_output_directions": [g.between(0, 1)],
    }
    add_with_subgraphs(g, "Scan", [first, x], 2, body, num_scan_inputs=1, **named)


STEPS = [call, call, call, branch, branch, loop, loop, scan]


def generate(seed):
    """Its outputs are the tensors that nothing uses, and a few that something does."""
    g = Builder(seed, OPSETS[seed // BATCH % len(OPSETS)])
    grow(g, g.between(2, 7))
    used = {t for node in g.nodes for t in node.inputs}
    used |= {t for node in g.nodes if node.functions for t in node.outputs[:-1]}
    made = [t for node in g.nodes for t in node.outputs if not t.is_sequence]
    return Graph(g.opset, g.nodes, [t for t in made if t not in used or g.chance(0.08)])
