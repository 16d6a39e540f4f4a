"""The metadata that an artifact keeps from its ONNX file."""

import ctypes
from dataclasses import dataclass, field

from onnxc import _abi


@dataclass(frozen=True)
class ModelMetadata:
    """Like ONNX Runtime's class. Invalid UTF-8 is decoded with `errors="surrogateescape"`."""

    producer_name: str = ""
    producer_version: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # If the file gives none.
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def _decode(text: _abi.String) -> str:
    return ctypes.string_at(text.data, text.length).decode(errors="surrogateescape")


def metadata_of(model: _abi.Model) -> ModelMetadata:
    """Reads the metadata, which is empty for an artifact of onnxc 0.1.0."""
    if model.struct_size <= _abi.Model.metadata.offset:
        return ModelMetadata()
    own = model.metadata.contents
    properties = own.properties[: own.property_count]
    return ModelMetadata(
        producer_name=_decode(own.producer_name),
        producer_version=_decode(own.producer_version),
        domain=_decode(own.domain),
        description=_decode(own.description),
        graph_name=_decode(own.graph_name),
        graph_description=_decode(own.graph_description),
        version=own.version,
        custom_metadata_map={_decode(entry.key): _decode(entry.value) for entry in properties},
    )
