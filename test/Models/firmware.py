"""Runs an object for a Cortex-M under qemu."""

import io
import subprocess

import wire
from emulated import tool
from harness import ROOT

TRIPLE = "arm-none-eabihf"
BOARDS = {"cortex-m4": "mps2-an386", "cortex-m55": "mps3-an547"}
EXAMPLE = ROOT / "docs/examples/firmware"


def boots(program, board):
    command = [tool("qemu-system-arm"), "-M", board, "-semihosting", "-kernel", program]
    quiet = ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
    done = subprocess.run([*command, *quiet], cwd=program.parent, timeout=300, check=False)
    return done.returncode == 0


class FirmwareSession:
    """It takes the inputs in the model's order. The object must be called `m.o`."""

    def __init__(self, artifact, cpu):
        self.folder, self.board = artifact.parent, BOARDS[cpu]
        command = [tool("arm-none-eabi-gcc"), f"-mcpu={cpu}", "-mfloat-abi=hard", "-ffreestanding"]
        command += ["-nostdlib", "-I.", f"-I{ROOT}/include", "-T", EXAMPLE / "mps2.ld"]
        sources = [ROOT / "test/Runtime/semihosted.c", EXAMPLE / "start.S", artifact, "-lgcc"]
        subprocess.run([*command, *sources], cwd=self.folder, check=True)

    def run(self, _, feeds):
        (self.folder / "inputs").write_bytes(wire.encode_all(list(feeds.values())))
        assert boots(self.folder / "a.out", self.board)
        return wire.decode_all(io.BytesIO((self.folder / "outputs").read_bytes()))
