# For the tests: a compiler other than onnxc whose PTX the stand-in must run.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - triton==3.9.0
