"""A graph in which every tensor knows its values, and the model that it stands for."""

from dataclasses import dataclass, field

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper


@dataclass(eq=False)
class Tensor:
    """It has a value for each of two runs. A dimension that differs between them is a pair.

    An exact tensor is the same to the bit however it is computed. The shadows of any other are
    what it would be if each node before it had a rounding error.
    """

    name: str
    values: list
    shadows: list
    is_exact: bool = True
    is_constant: bool = False
    has_copied_size: bool = False  # It comes from a Reshape in which a free zero copied a size.

    @property
    def is_sequence(self):
        return isinstance(self.values[0], list)

    @property
    def dtype(self):
        return self.values[0][0].dtype if self.is_sequence else self.values[0].dtype

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def shape(self):
        pairs = zip(*(value.shape for value in self.values), strict=True)
        return [a if a == b else (a, b) for a, b in pairs]

    @property
    def rank(self):
        return self.values[0].ndim

    def described(self, shape=None):
        make = (
            helper.make_tensor_sequence_value_info
            if self.is_sequence
            else helper.make_tensor_value_info
        )
        return make(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


@dataclass(eq=False)
class Node:
    """Its inputs include what its subgraphs capture."""

    proto: object
    inputs: list
    outputs: list
    functions: list = field(default_factory=list)


def free_tensors(nodes, outputs=()):
    """What the nodes need and do not make, in the order of first use."""
    made = {tensor for node in nodes for tensor in node.outputs}
    used = [tensor for node in nodes for tensor in node.inputs] + list(outputs)
    return [tensor for tensor in dict.fromkeys(used) if tensor not in made]


def untyped(tensors):
    return [ValueInfoProto(name=tensor.name) for tensor in tensors]


def as_model(nodes, inputs, outputs, opset, initializers=()):
    graph = helper.make_graph([n.proto for n in nodes], "g", inputs, untyped(outputs), initializers)
    functions = [function for node in nodes for function in node.functions]
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


@dataclass
class Graph:
    opset: int
    nodes: list
    outputs: list

    @property
    def inputs(self):
        return [t for t in free_tensors(self.nodes, self.outputs) if not t.is_constant]

    @staticmethod
    def dimensions_of(tensor):
        """Equal pairs have one name, but now and then one that does not show them equal."""
        owner = tensor.name if tensor.name.endswith("7") else "d"
        return [d if isinstance(d, int) else f"{owner}_{d[0]}_{d[1]}" for d in tensor.shape]

    def bounds(self):
        """The most that each named dimension is."""
        return {
            name: max(pair)
            for tensor in self.inputs
            for name, pair in zip(self.dimensions_of(tensor), tensor.shape, strict=True)
            if isinstance(name, str)
        }

    def model(self):
        constants = [
            numpy_helper.from_array(tensor.values[0], tensor.name)
            for tensor in free_tensors(self.nodes, self.outputs)
            if tensor.is_constant
        ]
        inputs = [tensor.described(self.dimensions_of(tensor)) for tensor in self.inputs]
        return as_model(self.nodes, inputs, self.outputs, self.opset, constants)

    def feeds(self, run):
        return {tensor.name: tensor.values[run] for tensor in self.inputs}

    def __add__(self, other):
        """Both, side by side."""
        return Graph(self.opset, self.nodes + other.nodes, self.outputs + other.outputs)


def scale_of(value):
    """What errors are relative to. ONNX Runtime's are absolute where a result is small."""
    return max(float(np.abs(value[np.isfinite(value)]).max(initial=0)), 0.1)
