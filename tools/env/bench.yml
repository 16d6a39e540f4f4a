# The benchmark and the slow tests: the exporters that make the models, and the peers.
channels: [conda-forge]
dependencies:
  - python=3.11
  - onnx=1.22
  - onnxruntime
  - pytorch-cpu
  - torchvision
  - transformers
  - pytest
  - scikit-learn
  - timm
  - pip
  - pip:
      - onnxscript
      - openvino
      - skl2onnx
