# The linters. clang-tidy 22 is three times as fast as 21 on MLIR's headers, and cannot share its environment.
channels: [conda-forge]
dependencies:
  - clang=22 # For the headers of its built-in functions.
  - clang-tools=22
  - python=3.11
  - ruff
  - mypy
  - numpy
  - shellcheck
  - biome=2
  - typescript=5
