# The exporter of the benchmark's TensorFlow models. Its libraries clash with those of PyTorch.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - onnx==1.22.*
      - tensorflow-cpu==2.20.*
      - tf2onnx==1.17.*
