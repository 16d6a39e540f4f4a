"""The command line, as `python -m onnxc` and as the wheel's `onnxc`."""

import os
import sys

from onnxc._compile import prefix


def main() -> None:
    os.execv(prefix() / "bin/onnxc", ["onnxc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
