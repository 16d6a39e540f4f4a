"""The command line, as `python -m onnxc` and as the wheel's `onnxc`."""

import os
import sys

from onnxc._compile import prefix


def main() -> None:
    os.environ.setdefault("ONNXC_PYTHON", sys.executable)  # For `verify --against onnxruntime`.
    os.execv(prefix() / "bin/onnxc", ["onnxc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
