# For the tests: the oldest Node that is supported. It has no relaxed SIMD.
channels: [conda-forge]
dependencies:
  - nodejs=20
