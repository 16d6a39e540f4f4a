"""What a node gives, according to ONNX Runtime and to the standard's reference in Python.

ONNX Runtime alone judges ordinary inputs. On empty ones it may crash, skip its checks or return
memory that it never wrote. There the reference runs too, and shape inference decides between them.
"""

import faulthandler
import functools
import multiprocessing
import os
import signal
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

# The reference ignores attributes of the recurrent ops, and misreads some ops of older opsets,
# which a subgraph may hold. Its word alone does not settle their values.
UNSURE_IN_REFERENCE = {"GRU", "LSTM", "RNN", "If", "Loop", "Scan"}
MOST_CPU_SECONDS = 0.5  # A node takes milliseconds, or else never ends.


@functools.lru_cache(maxsize=1)
def session_of(text):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(text, options, enable_fallback=False)


def by_runtime(model, feeds):
    """The outputs, or None if it refuses the model."""
    try:
        return session_of(model.SerializeToString()).run(None, feeds)
    except Exception:  # It has a class for each status, with no common base.
        return None


def serve(connection, other_end):
    other_end.close()
    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    while True:
        model, feeds = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        connection.send(by_runtime(model, feeds))
        signal.setitimer(signal.ITIMER_PROF, 0)


@functools.cache
def server_of(_process):
    """A process for each node would cost more than all else."""
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("fork")
    context.Process(target=serve, args=[theirs, ours], daemon=True).start()
    theirs.close()
    return ours


def by_runtime_apart(model, feeds):
    """Likewise, in another process; None too if it dies of this model."""
    for _ in range(2):  # The first death may come of what an earlier model did to its memory.
        try:
            server = server_of(os.getpid())
            server.send((model, feeds))
            return server.recv()
        except (EOFError, ConnectionError):
            server_of.cache_clear()
    return None


def by_reference(model, feeds):
    """The outputs, or None if it refuses the model."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            outputs = ReferenceEvaluator(model).run(None, feeds)
    except Exception:  # Whatever numpy raises.
        return None
    return [value if isinstance(value, list) else np.asarray(value) for value in outputs]


def inferred_types(model, feeds):
    """Those of the outputs, with the inputs as constants. None if the node is invalid."""
    bound = onnx.ModelProto()
    bound.CopyFrom(model)
    for value in list(bound.graph.input):
        if not isinstance(feeds[value.name], list):
            bound.graph.input.remove(value)
            bound.graph.initializer.append(
                onnx.numpy_helper.from_array(feeds[value.name], value.name)
            )
    try:
        inferred = onnx.shape_inference.infer_shapes(bound, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None
    return [output.type.tensor_type for output in inferred.graph.output]


def has_type(value, inferred):
    """As far as inference has found it."""
    if isinstance(value, list):
        return True
    if inferred.elem_type not in (0, onnx.helper.np_dtype_to_tensor_dtype(value.dtype)):
        return False
    dims = inferred.shape.dim
    return not inferred.HasField("shape") or (
        len(dims) == value.ndim
        and all(
            not dim.HasField("dim_value") or dim.dim_value == size
            for dim, size in zip(dims, value.shape, strict=True)
        )
    )


def arrays_in(values):
    return [array for value in values for array in (value if isinstance(value, list) else [value])]


def agree(first, second):
    first, second = arrays_in(first), arrays_in(second)
    return len(first) == len(second) and all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True)
        for a, b in zip(first, second, strict=True)
    )


def answer(model, feeds):
    """The outputs of a model of one node, or None if it has no answer that can be relied on."""
    [node] = model.graph.node
    if all(array.size for array in arrays_in(feeds.values())):
        # A subgraph may make an empty tensor of its own.
        has_subgraph = any(attribute.HasField("g") for attribute in node.attribute)
        return (by_runtime_apart if has_subgraph else by_runtime)(model, feeds)

    if (types := inferred_types(model, feeds)) is None:
        return None
    runtime, reference = (
        outputs
        if outputs and len(outputs) == len(types) and all(map(has_type, outputs, types))
        else None
        for outputs in (by_runtime_apart(model, feeds), by_reference(model, feeds))
    )
    if runtime and reference and agree(runtime, reference):
        return runtime
    if reference and node.op_type not in UNSURE_IN_REFERENCE:
        return reference
    # Empty results have no values to be wrong about.
    answers = filter(None, (runtime, reference))
    return next((a for a in answers if not any(array.size for array in arrays_in(a))), None)
