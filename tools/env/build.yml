# What building and testing onnxc needs. tools/dev installs it outside the checkout.
channels: [conda-forge]
dependencies:
  - mlir=21.1
  - llvmdev=21.1
  - lld=21.1
  - clangxx=21.1
  - libonnx=1.22
  - libprotobuf
  - cli11=2
  - spdlog=1
  - catch2=3
  - cmake>=3.28
  - ninja
  - ccache
  - lit
  - zlib
  - zstd
  - libxml2-devel
  - python=3.11
  - onnx=1.22
  - onnxruntime=1.26 # It decides which graph a seed gives.
  - onnxruntime-cpp=*=*_cpu # Its headers, for the execution provider.
  - sympy # For the quantizer of ONNX Runtime.
  - pytest
  - pytest-xdist
