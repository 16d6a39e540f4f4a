# What makes the archive and the wheel.
channels: [conda-forge]
dependencies:
  - python=3.11
  - patchelf
  - wheel
