"""Makes a graph as small as it can be while it still fails."""

from differential.graphs import Graph


def pruned(graph, outputs, without=()):
    """What the outputs need. The results of the nodes in `without` become inputs."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if node not in without and needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.insert(0, node)
    return Graph(graph.opset, nodes, list(outputs))


def smaller(graph):
    """Candidates, the boldest first."""
    outputs, nodes = graph.outputs, graph.nodes
    if len(outputs) > 1:
        half = len(outputs) // 2
        yield from (pruned(graph, some) for some in (outputs[:half], outputs[half:]))
        if len(outputs) > 2:
            yield from (pruned(graph, [t for t in outputs if t is not one]) for one in outputs)
    inner = [n for n in nodes if not any(t.is_sequence or t in outputs for t in n.outputs)]
    for count in dict.fromkeys([len(inner), len(inner) // 2]):
        if count:
            yield pruned(graph, outputs, without=inner[:count])
    for node in inner:
        yield pruned(graph, node.outputs)
    for node in reversed(inner):
        yield pruned(graph, outputs, without=[node])


def shrink(graph, fails):
    while candidate := next(filter(fails, smaller(graph)), None):
        graph = candidate
    return graph
