"""Seeded graphs, on which each way to compile must agree with ONNX Runtime: docs/testing.md."""
