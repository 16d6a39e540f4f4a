"""A small loader for libraries whose systems do not run here: Mach-O, and PE for arm64.

It maps the file as its system would, and wraps that image in a library for Linux whose relocations
are the file's own. The imports are bound to test/Runtime/libsystem.c or kernel32.c.
"""

import re
import subprocess
from dataclasses import dataclass

from harness import ROOT, TOOLS

# Linux's have the same signatures and constants.
AS_ON_LINUX = """bzero close dladdr free getpid memcpy memset munmap posix_memalign pread
    pthread_create pthread_join pthread_self readlink sched_yield""".split()  # noqa: SIM905


@dataclass
class Image:
    memory: bytearray
    pointers: dict
    """By address: the offset in the image that it points to, or the name of an import."""
    exports: dict


def dump(program, path, *flags):
    return subprocess.check_output([TOOLS / f"llvm-{program}", *flags, path], text=True)


def records(text, kind):
    """The fields of each block of that kind, as llvm-readobj prints them."""
    blocks = re.findall(rf"^( *){kind} {{\n(.*?)^\1}}", text, re.MULTILINE | re.DOTALL)
    return [dict(re.findall(r"(\w+): (\S*)", fields)) for _, fields in blocks]


def mapped(path, pieces):
    """Each piece is an address, its size there, an offset in the file, and its size there."""
    file, memory = path.read_bytes(), bytearray()
    for address, size, offset, stored in ([int(n, 0) for n in piece] for piece in pieces):
        assert address >= len(memory)
        assert offset + stored <= len(file)
        memory = memory.ljust(address, b"\0") + file[offset:][: min(stored, size)].ljust(
            size, b"\0"
        )
    return memory


def word(memory, address):
    return int.from_bytes(memory[address : address + 8], "little")


def load_macho(path):
    segments = records(dump("readobj", path, "--macho-segment"), "Segment")
    fields = "vmaddr", "vmsize", "fileoff", "filesize"
    memory = mapped(path, ([segment[field] for field in fields] for segment in segments))

    def table(flag, pattern):
        rows = re.findall(pattern, dump("objdump", path, "--macho", flag), re.MULTILINE)
        return [(int(address, 16), name) for address, name in rows]

    pointers = {at: word(memory, at) for at, _ in table("--rebase", r"(0x\w+) +(pointer)")}
    for flag in "--bind", "--lazy-bind":
        pointers |= table(flag, r"(0x\w+) .*libSystem +_?(\S+)$")
    return Image(
        memory, pointers, {n: at for at, n in table("--exports-trie", r"^(0x\w+) +_(\w+)")}
    )


def load_pe(path):
    flags = "--file-headers", "--sections", "--coff-basereloc", "--coff-imports", "--coff-exports"
    text = dump("readobj", path, *flags)
    fields = "VirtualAddress", "VirtualSize", "PointerToRawData", "RawDataSize"
    memory = mapped(path, ([own[field] for field in fields] for own in records(text, "Section")))
    base = int(re.findall(r"ImageBase: (\w+)", text)[0], 0)
    moved = [int(own["Address"], 0) for own in records(text, "Entry") if own["Type"] == "DIR64"]
    pointers = {at: word(memory, at) - base for at in moved}
    [library] = records(text, "Import")
    for k, name in enumerate(re.findall(r"Symbol: (\w+)", text)):
        pointers[int(library["ImportAddressTableRVA"], 0) + 8 * k] = name
    return Image(memory, pointers, {e["Name"]: int(e["RVA"], 0) for e in records(text, "Export")})


def as_elf(path, compiler):
    """Writes a library for Linux beside the file. An import that has no shim aborts."""
    is_pe = path.suffix == ".dll"
    image = load_pe(path) if is_pe else load_macho(path)
    shims = ROOT / "test/Runtime" / ("kernel32.c" if is_pe else "libsystem.c")
    known = set(re.findall(r"\bshim_(\w+)", shims.read_text()))
    flat, source, library = (path.with_suffix(end) for end in (".image", ".s", ".rehosted"))
    flat.write_bytes(image.memory)

    lines, done = ['.section .image, "awx"', ".balign 16384", "image:"], 0
    for at, target in sorted(image.pointers.items()):
        if isinstance(target, int):
            value = f"image + {target}"
        else:
            name = target.removesuffix("$INODE64").lstrip("_")
            value = f"shim_{name}" if name in known else name if name in AS_ON_LINUX else "abort"
        lines += [f'.incbin "{flat}", {done}, {at - done}'] * (at > done) + [f".quad {value}"]
        done = at + 8
    lines += [f'.incbin "{flat}", {done}', '.section .note.GNU-stack, ""', ".globl onnxc_entry"]
    lines.append(f"onnxc_entry = image + {image.exports['onnxc_entry']}")
    source.write_text("\n".join(lines) + "\n")
    command = [compiler[0], "-shared", "-fPIC", source, shims, "-o", library, *compiler[1:]]
    subprocess.run(command, check=True)
    return library
