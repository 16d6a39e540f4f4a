# The benchmark and the slow tests: the exporters that make the models, and the peers.
channels: [conda-forge]
dependencies:
  - python=3.11
  - onnx=1.22
  - onnxruntime=1.26
  - pytorch-cpu
  - torchvision
  - transformers
  - pytest
  - scikit-learn
  - timm
  - pip
  - pip:
      - apache-tvm
      - iree-base-compiler
      - iree-base-runtime
      - onnxruntime-genai==0.13.2  # Later ones would replace the peer.
      - onnxscript
      - openvino
      - skl2onnx
