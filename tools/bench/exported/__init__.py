"""Holds onnxc to ONNX Runtime on what exporters write. docs/testing.md describes the method."""
