# The benchmark and the slow tests: the exporters that make the models, and the peers.
channels: [conda-forge]
dependencies:
  - python=3.11
  - onnx=1.22
  - pytorch-cpu
  - torchvision
  - transformers
  - pytest
  - scikit-learn
  - timm
  - pip
  - pip:
      - apache-tvm
      - gguf
      - iree-base-compiler
      - iree-base-runtime
      - llama-cpp-python
      - lleaves
      - llvmlite<0.45  # lleaves needs the old pass manager.
      - onnxruntime  # PyPI's is newer and faster than conda-forge's.
      - onnxruntime-genai==0.13.2
      - onnxscript
      - openvino
      - rapidocr
      - skl2onnx
