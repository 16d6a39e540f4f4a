"""ONNX Runtime's OrtValue and IOBinding, over numpy arrays."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from onnxc import _abi, _values
from onnxc._options import refuse
from onnxc._values import Array
from onnxc.capi import onnxruntime_pybind11_state as errors


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        refuse(f"values on the device '{device_type}'", "use 'cpu'")


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From numpy's type or ONNX's number."""
    if isinstance(element_type, int):
        return _values.dtype_of(element_type)
    dtype: np.dtype[Any] = np.dtype(element_type)
    return dtype


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    if dtype.kind in "OSU":
        raise errors.InvalidArgument("strings cannot be bound by their address")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(memory))


class OrtValue:
    """Holds a result of a run, or shares the memory of an array."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> Self:
        return cls(np.asarray(data, order="C").view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    @property
    def dtype(self) -> Any:
        return self._value.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._value.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._value.__dlpack_device__()

    def numpy(self) -> Any:
        return self._value

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def element_type(self) -> int:
        codes = (code for code in _abi.TYPES if _values.dtype_of(code) == self.dtype)
        return next(codes, _abi.STRING)

    def data_type(self) -> str:
        return f"tensor({_abi.TYPES[self.element_type()][0]})"

    def data_ptr(self) -> int:
        return _values.address(self._value)

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Any) -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self.dtype, self._value.size):
            raise errors.InvalidArgument(
                f"{array.dtype}{list(array.shape)} does not fit {self.dtype}{self.shape()}"
            )
        self._value[...] = array.reshape(self._value.shape)


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. Each run reads the inputs anew."""

    def __init__(self, session: object) -> None:
        self.inputs: dict[str, Any] = {}
        self.buffers: dict[str, OrtValue | None] = {}
        """For each bound output, where it goes, unless the run allocates it."""
        self._results: list[OrtValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.buffers[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self.buffers[name] = None
        elif element_type is None or shape is None:
            raise errors.InvalidArgument("a buffer needs its element_type and shape")
        else:
            self.buffers[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.buffers.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """The CPU has no stream to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has no stream to wait for."""

    def deliver(self, results: Sequence[Any]) -> None:
        """Copies a run's results into the buffers, which may therefore overlap its inputs."""
        self._results = []
        for (name, buffer), result in zip(self.buffers.items(), results, strict=True):
            if buffer is not None:
                if (buffer.dtype, buffer.shape()) != (result.dtype, list(result.shape)):
                    raise errors.InvalidArgument(
                        f"output '{name}' is {result.dtype}{list(result.shape)}, "
                        f"and its buffer is {buffer.dtype}{buffer.shape()}"
                    )
                buffer.update_inplace(result)
            self._results.append(buffer or OrtValue(result))

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise RuntimeError("the binding has no outputs before a run")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() for value in self.get_outputs()]
