"""Holds onnxc to ONNX Runtime on what exporters write. docs/exporters.md describes the method."""
