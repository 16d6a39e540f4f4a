"""Grows a graph node by node, and has the oracles compute each as it is added.

A step may propose anything. What they have no answer for is rejected, and so is whatever would turn
a rounding error into a large difference, so a graph is valid and has one right answer.
"""

import contextlib
import itertools
import random

import numpy as np
from onnx import defs, helper

from differential import oracles
from differential.graphs import Node, Tensor, as_model, free_tensors, scale_of

ROUNDING, MOST_DRIFT = 1e-6, 4e-5
MOST_ELEMENTS = 150_000

# Of exact numbers, the first kind gives exact ones, and so may the others. The second has steps.
MOVES = """Abs Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Dropout Expand
    Flatten Gather GatherElements GatherND GlobalMaxPool Identity Max MaxPool Min Neg OneHot Pad
    ReduceMax ReduceMin Relu Reshape ReverseSequence SequenceAt SequenceConstruct SequenceErase
    SequenceInsert Slice SpaceToDepth Split SplitToSequence Squeeze Tile Transpose Trilu Unsqueeze
    Where"""
STEPS = "Ceil Floor Hardmax Mod Round Shrink Sign ThresholdedRelu TopK Unique"
SUMS = """Add Cast Conv CumSum DequantizeLinear Einsum Gemm MatMul Mul Range ReduceSum
    ScatterElements ScatterND Sub Sum"""
PRODUCTS = "Attention Conv Einsum Gemm MatMul"
MOVES, STEPS, SUMS, PRODUCTS = (set(s.split()) for s in (MOVES, STEPS, SUMS, PRODUCTS))

SIZES = [1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65]
OTHER_TYPES = ["f8", "f2", "i8", "i8", "i4", "i4", "i1", "u1", "?", "i2", "u2", "u4", "u8"]


class Rejected(Exception):
    pass


def need(condition):
    if not condition:
        raise Rejected


def in_run(shape, run):
    return [size if isinstance(size, int) else size[run] for size in shape]


def is_on_grid(value):
    """So few bits that no sum of products has rounded."""
    most, steps = (32, 16) if value.dtype == np.float16 else (1024, 256)
    return (np.abs(value) < most).all() and (value * steps % 1 == 0).all()


class Builder:
    def __init__(self, seed, opset):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)
        self.opset, self.nodes, self.pool, self.is_in_subgraph = opset, [], [], False
        self.names = (f"g{seed}_{number}" for number in itertools.count())
        self.zeros = self.pick(*[0.01] * 5, 0.15)  # How often a size is zero.
        lengths = [0] * (1 if self.zeros < 0.1 else 6) + [1, 1, 2, 3, 4, 5, 8, 13, 17, 33]
        pairs = [tuple(self.random.choices(lengths, k=2)) for _ in range(self.pick(0, 0, 1, 2, 3))]
        self.symbols = [(a, b) for a, b in pairs if a != b]
        favourite = self.pick("f8", *OTHER_TYPES) if self.chance(0.35) else "f4"
        self.types = [favourite] * 14 + OTHER_TYPES

    # Choices.

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, least, most):
        need(least <= most)
        return self.random.randint(least, most)

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def size(self):
        if self.symbols and self.chance(0.3):
            return self.pick(*self.symbols)
        return 0 if self.chance(self.zeros) else self.pick(*SIZES)

    def sizes(self, rank):
        return [self.size() for _ in range(rank)]

    def axis(self, rank):
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        """Different ones, some counted from the end."""
        chosen = self.random.sample(range(rank), self.between(1, rank))
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    # Tensors.

    def leaf(self, values, is_constant=False):
        values = [np.array(value, order="C") for value in values]
        return Tensor(next(self.names), values, values, is_constant=is_constant)

    def constant(self, value, dtype=None):
        return self.leaf([np.array(value, dtype)] * 2, is_constant=True)

    def data(self, shape, dtype="f4", least=-16, most=16, unit=1 / 8, constant=0.0):
        """Multiples of `unit`, or integers. `constant` is the chance that it is not an input."""
        dtype = np.dtype(dtype)
        least, most = {"b": (0, 1), "u": (max(least, 0), most)}.get(dtype.kind, (least, most))
        need(least <= most and all(np.prod(in_run(shape, run)) <= MOST_ELEMENTS for run in (0, 1)))
        values = [self.numpy.integers(least, most + 1, in_run(shape, run)) for run in (0, 1)]
        values = [np.array(v * unit if dtype.kind == "f" else v).astype(dtype) for v in values]
        if all(isinstance(size, int) for size in shape) and self.chance(constant):
            return self.constant(values[0])
        return self.leaf(values)

    def weight(self, shape, dtype="f4", **limits):
        return self.data(shape, dtype, **({"least": -4, "most": 4, "constant": 0.85} | limits))

    def tensor(self, least=0, most=5, kinds="fiub", dtype=None):
        """Mostly a recent one of such a rank and type, and else a new one."""
        fitting = [
            t
            for t in self.pool
            if least <= t.rank <= most and t.dtype.kind in kinds and t.dtype == (dtype or t.dtype)
        ]
        if fitting and self.chance(0.92):
            return self.pick(*fitting[-self.pick(1, 1, 1, 2, 4, 50) :])
        dtype = dtype or self.pick(*(t for t in self.types if np.dtype(t).kind in kinds))
        rank = min(max(self.pick(0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5), least), most)
        self.pool.append(self.data(self.sizes(rank), dtype, constant=0.08))
        return self.pool[-1]

    def alike(self, shape, dtype):
        """One of the graph if there is one."""
        fitting = [t for t in self.pool if t.shape == shape and t.dtype == dtype]
        if fitting and self.chance(0.7):
            return self.pick(*fitting)
        return self.data(shape, dtype, constant=0.6)

    def partner(self, x, dtype=None):
        """One that broadcasts to the shape of `x`."""
        shape = x.shape[self.pick(0, 0, self.between(0, x.rank)) :]
        if self.chance(0.5):
            shape = [self.pick(size, size, 1) for size in shape]
        return self.alike(shape, dtype or x.dtype)

    def indices(self, shape, size, negative=True):
        size = size if isinstance(size, int) else min(size)
        least = -size if negative and self.opset >= 11 else 0
        return self.data(shape, self.pick("i8", "i8", "i4"), least, size - 1, constant=0.5)

    def shape_tensor(self, shape):
        """A constant if it can be; else put together from the shapes of tensors."""
        if all(isinstance(size, int) for size in shape):
            return self.constant(shape, "i8")
        parts = []
        for size in shape:
            if isinstance(size, int):
                parts.append(self.constant([size], "i8"))
                continue
            owner = next((t for t in self.pool if size in t.shape), None) or self.data([size])
            parts.append(
                self.op("Gather", self.op("Shape", owner), indices=[owner.shape.index(size)])
            )
        return self.op("Concat", *parts, axis=0)

    # Nodes.

    def reshape(self, x, shape):
        """A free size that is zero copies, but for the two cases that docs/ops.md gives."""
        y = self.op("Reshape", x, self.shape_tensor(shape))
        for run in 0, 1:
            asked = zip(shape, y.values[run].shape, strict=True)
            if any(isinstance(size, tuple) and size[run] != got for size, got in asked):
                y.has_copied_size = True
                free = {size for size in x.shape + shape if isinstance(size, tuple)}
                need(sum(size[run] == 0 for size in free) == 1)
        return y

    def operand(self, value, like):
        """Now and then it is known only at run time."""
        if value is None or isinstance(value, Tensor):
            return value
        if not isinstance(value, np.ndarray | np.generic):
            value = np.array(value, like.dtype if isinstance(value, float) else np.int64)
        return self.leaf([value] * 2, is_constant=self.chance(0.93))

    def op(self, kind, *inputs, results=1, **named):
        """What is named becomes an input or an attribute, whichever the opset makes it."""
        need(defs.has(kind, self.opset))
        schema = defs.get_schema(kind, self.opset)
        need(not schema.deprecated)
        inputs, formal = list(inputs), [parameter.name for parameter in schema.inputs]
        attributes = {}
        for name, value in named.items():
            if value is not None and name in schema.attributes:
                attributes[name] = value
            elif value is not None:
                need(name in formal)
                inputs += [None] * (formal.index(name) + 1 - len(inputs))
                inputs[formal.index(name)] = self.operand(value, inputs[0])
        need(all(value != [] for value in attributes.values()))
        names = [next(self.names) for _ in range(results)]
        proto = helper.make_node(kind, [t.name if t else "" for t in inputs], names, **attributes)
        outputs = self.add(Node(proto, [t for t in inputs if t], []))
        return outputs[0] if results == 1 else outputs

    def add(self, node, oracle=oracles.answer):
        kind = node.proto.op_type
        floats_are_exact = all(t.is_exact for t in node.inputs)
        need(floats_are_exact or kind not in STEPS)
        has_copied_size = any(t.has_copied_size for t in node.inputs)
        need(not has_copied_size or not any(product in kind for product in PRODUCTS))
        values, shadows = self.compute(node, floats_are_exact, oracle)
        for position, name in enumerate(node.proto.output):
            result = Tensor(name, [v[position] for v in values], [s[position] for s in shadows])
            result.has_copied_size = has_copied_size
            need(not result.is_sequence or all(result.values))
            if result.is_float:
                result.is_exact = floats_are_exact and self.keeps_exact(node, result)
            else:
                need(floats_are_exact or kind in ("Shape", "Size", "SequenceLength"))
            if not result.is_sequence:
                self.admit(result)
            node.outputs.append(result)
        self.nodes.append(node)
        self.pool += [
            t
            for t in node.outputs
            if not t.is_sequence and all(np.isfinite(value).all() for value in t.values)
        ]
        return node.outputs

    def compute(self, node, is_exact, oracle):
        inputs = free_tensors([node])
        outputs = [Tensor(name, [], []) for name in node.proto.output]
        model = as_model([node], [t.described() for t in inputs], outputs, self.opset)

        def run(feeds):
            results = oracle(model, feeds)
            need(results)
            return results

        values = [run({t.name: t.values[i] for t in inputs}) for i in (0, 1)]
        if is_exact:
            return values, values
        return values, [run({t.name: t.shadows[i] for t in inputs}) for i in (0, 1)]

    @staticmethod
    def keeps_exact(node, result):
        kind = node.proto.op_type
        # Winograd's algorithm rounds, and takes any window with three taps along an axis.
        if kind == "Conv" and max(node.inputs[1].values[0].shape[2:]) >= 3:
            return False
        return kind in MOVES or (kind in SUMS | STEPS and all(map(is_on_grid, result.values)))

    def admit(self, result):
        """Rejects what is too large, or too sensitive to rounding, and adds its own error."""
        need(result.values[0].ndim == result.values[1].ndim <= 6)
        need(result.is_exact or result.dtype != np.float16)
        for run, (value, shadow) in enumerate(zip(result.values, result.shadows, strict=True)):
            need(value.size <= MOST_ELEMENTS)
            if result.is_float or value.itemsize > 2:
                need(scale_of(value.astype(float)) < 1e6)
            if not result.is_exact:
                with np.errstate(invalid="ignore"):
                    most = MOST_DRIFT * scale_of(value)
                    need(np.allclose(shadow, value, rtol=0, atol=most, equal_nan=True))
                error = self.numpy.uniform(-1, 1, value.shape) * ROUNDING * scale_of(value)
                result.shadows[run] = np.array(shadow + error, value.dtype)

    def attempt(self, step):
        """Returns whether it added anything; if not, it has left no trace."""
        nodes, pool = len(self.nodes), len(self.pool)
        try:
            step(self)
        except Rejected:
            del self.nodes[nodes:], self.pool[pool:]
        return len(self.nodes) > nodes

    @contextlib.contextmanager
    def aside(self, opset=None, is_subgraph=True):
        """Gives the list of the nodes that are added meanwhile, which stay out of the graph."""
        saved = self.nodes, self.pool, self.opset, self.is_in_subgraph
        self.nodes, self.pool, self.opset = [], list(self.pool), opset or self.opset
        self.is_in_subgraph |= is_subgraph
        try:
            yield self.nodes
        finally:
            self.nodes, self.pool, self.opset, self.is_in_subgraph = saved
