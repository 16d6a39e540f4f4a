"""Values as test/Runtime/piped.c reads and writes them."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

TENSOR, SEQUENCE, OPTIONAL, MAP = range(4)


@dataclass
class Present:
    """An optional that has an item. One that has none is None."""

    item: object


def numbers(*values):
    return np.array(values, np.int64).tobytes()


def block(data):
    return numbers(len(data)) + data


def encode(value):
    if isinstance(value, list):
        return numbers(SEQUENCE) + encode_all(value)
    if isinstance(value, dict):
        keys = np.array(list(value), object if isinstance(next(iter(value)), str) else np.int64)
        return numbers(MAP) + encode_all([keys, np.array(list(value.values()), np.float32)])
    if value is None or isinstance(value, Present):
        return numbers(OPTIONAL) + encode_all([value.item] if value else [])
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    parts = [text.encode() for text in value.flat] if value.dtype == object else [value.tobytes()]
    return numbers(TENSOR, code, value.ndim, *value.shape) + b"".join(map(block, parts))


def encode_all(values):
    return numbers(len(values)) + b"".join(map(encode, values))


def read_number(stream):
    return int(np.frombuffer(stream.read(8), np.int64)[0])


def decode(stream):
    kind = read_number(stream)
    if kind != TENSOR:
        items = decode_all(stream)
        if kind == MAP:
            return dict(zip(*(item.tolist() for item in items), strict=True))
        return items if kind == SEQUENCE else next(iter(items), None)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(read_number(stream))
    shape = [read_number(stream) for _ in range(read_number(stream))]
    if dtype != np.dtype(object):
        return np.frombuffer(stream.read(read_number(stream)), dtype).reshape(shape)
    texts = [stream.read(read_number(stream)).decode() for _ in range(math.prod(shape))]
    return np.array(texts, object).reshape(shape)


def decode_all(stream):
    return [decode(stream) for _ in range(read_number(stream))]
