"""What a system's loader checks in a file, for the systems that do not run here."""

import hashlib
import re
import struct
import subprocess

import pytest

from emulated import tool
from harness import TOOLS
from rehosted import dump, load_macho, load_pe, records
from test_processors import mixed_net
from test_systems import APPLE, ARM64_WINDOWS, WINDOWS, compile_for

POSIX = """clock_getres clock_gettime close dlopen dlsym free fstat getpid memcpy memset mmap munmap
    open posix_memalign pread pthread_create pthread_getcpuclockid pthread_join pthread_self
    pthread_sigmask readlink sched_yield"""
# In its manual pages or its public headers, at least since macOS 11 and iOS 14.
APPLES_OWN = """__bzero arc4random_buf bzero clock_gettime_nsec_np dladdr dyld_stub_binder
    fstat$INODE64 mach_task_self_ pthread_mach_thread_np semaphore_create semaphore_destroy
    semaphore_signal semaphore_wait sysctlbyname"""
# In the NDK since API level 21.
ANDROIDS_OWN = "dladdr getauxval madvise mmap munmap sched_getaffinity syscall"


@pytest.fixture
def linked(shop, triple):
    return compile_for(shop, triple, mixed_net()[0])


@pytest.mark.parametrize("triple", [*APPLE, "arm64-apple-ios17.2-simulator"])
def test_a_dylib(linked, triple):
    image, commands = load_macho(linked), dump("objdump", linked, "--macho", "--private-headers")
    assert set(image.exports) == {f"{linked.stem}_model", "onnxc_entry"}
    imports = {name.removeprefix("_") for name in dump("nm", linked, "-u").split()}
    assert "pthread_create" in imports
    assert imports <= set(f"{POSIX} {APPLES_OWN}".split())
    assert re.findall(r" name (\S+) \(offset", commands) == [
        f"@rpath/{linked.name}",
        "/usr/lib/libSystem.B.dylib",
    ]
    system = {"macos": "macos 11.0", "ios": "ios 14.0", "simulator": "iossimulator 17.2"}
    found = re.findall(r"platform (\w+)\s+sdk \S+\s+minos (\S+)", commands)
    assert [" ".join(own) for own in found] == [system[triple.split("-")[-1]]]
    assert "__unwind_info" in commands

    page = 16384 if triple.startswith("arm64") else 4096
    for segment in records(dump("readobj", linked, "--macho-segment"), "Segment"):
        assert int(segment["vmaddr"], 0) % page == int(segment["fileoff"], 0) % page == 0
        assert segment["initprot"] in ("r-x", "rw-", "r--")


@pytest.mark.parametrize(
    "triple", ["arm64-apple-macos", "arm64-apple-ios-simulator", "arm64-apple-ios"]
)
def test_a_dylib_for_arm64_is_signed_ad_hoc(linked):
    commands, file = dump("objdump", linked, "--macho", "--private-headers"), linked.read_bytes()
    start = int(re.findall(r"LC_CODE_SIGNATURE\s+cmdsize 16\s+dataoff (\d+)", commands)[0])
    magic, _, count, kind, offset = struct.unpack_from(">5I", file, start)
    assert (magic, count, kind) == (0xFADE0CC0, 1, 0)
    directory = file[start + offset :]
    magic, _, _, flags, hashes, name, _, pages, limit, size, _, _, shift = struct.unpack_from(
        ">9I4B", directory
    )
    assert (magic, flags & 2, limit, size) == (0xFADE0C02, 2, start, 32)
    assert directory[name:].startswith(linked.name.encode() + b"\0")
    pieces = [file[at : min(at + 2**shift, limit)] for at in range(0, limit, 2**shift)]
    assert directory[hashes:][: pages * size] == b"".join(
        hashlib.sha256(p).digest() for p in pieces
    )


@pytest.mark.parametrize("triple", ["aarch64-linux-android", "x86_64-linux-android"])
def test_a_library_for_android(linked):
    dynamic = dump("readobj", linked, "--dynamic-table")
    assert set(re.findall(r"Shared library: \[(.*)\]", dynamic)) == {"libc.so", "libdl.so"}
    assert f"soname: [{linked.name}]" in dynamic
    assert not re.findall("TEXTREL|VERNEED", dynamic)
    imports = set(re.findall(r"U (\S+)", dump("nm", linked, "-Du")))
    assert "pthread_create" in imports
    assert imports <= set(f"{POSIX} {ANDROIDS_OWN}".split())
    headers = records(dump("readobj", linked, "--program-headers"), "ProgramHeader")
    for segment in (own for own in headers if own["Type"] == "PT_LOAD"):
        assert int(segment["Alignment"]) % 16384 == 0
        assert (int(segment["VirtualAddress"], 0) - int(segment["Offset"], 0)) % 16384 == 0
    # Pages that become read-only must not hold anything that is written later.
    [guarded] = [own for own in headers if own["Type"] == "PT_GNU_RELRO"]
    assert (int(guarded["VirtualAddress"], 0) + int(guarded["MemSize"])) % 16384 == 0


@pytest.mark.parametrize("triple", [WINDOWS, "x86_64-windows-gnu", ARM64_WINDOWS])
def test_a_dll(linked):
    image = load_pe(linked)
    assert set(image.exports) == {f"{linked.stem}_model", "onnxc_entry"}
    text = dump("readobj", linked, "--file-headers", "--sections", "--coff-imports")
    assert [own["Name"] for own in records(text, "Import")] == ["KERNEL32.dll"]
    ask = [tool("x86_64-w64-mingw32-gcc"), "-print-file-name=libkernel32.a"]
    known = dump("nm", subprocess.check_output(ask, text=True).strip()).split()
    assert {name for name in image.pointers.values() if isinstance(name, str)} <= set(known)
    assert all(flag in text for flag in ("DYNAMIC_BASE", "NX_COMPAT", "HIGH_ENTROPY_VA"))

    stored = [own for own in records(text, "Section") if own["RawDataSize"] != "0"]
    ends = [int(own["PointerToRawData"], 0) + int(own["RawDataSize"]) for own in stored]
    assert [int(own["PointerToRawData"], 0) for own in stored[1:]] == ends[:-1]
    assert ends[-1] == linked.stat().st_size
    assert ".weights" in [own["Name"] for own in stored]


@pytest.mark.parametrize("triple", [WINDOWS, ARM64_WINDOWS])
def test_each_frame_on_windows_is_probed_and_can_be_unwound(shop, triple):
    source = shop.save(mixed_net()[0])
    shop.cli(
        "compile", source, "-o", "m.s", "--emit=asm", f"--triple={triple}", "--weights=external"
    )
    functions = re.split(r"\t\.def\t", (shop.folder / "m.s").read_text())[1:]
    framed = [code for code in functions if re.search(r"subq\t\$\d+, %rsp|\[sp, #-\d+\]!", code)]
    assert len(framed) > 20
    assert all(".seh_proc" in code for code in framed)
    large = [
        code for code in functions if re.search(r"\.seh_stackalloc\s+(\d{5,}|[5-9]\d{3})", code)
    ]
    assert large
    assert all("__chkstk" in code for code in large)


@pytest.mark.parametrize("triple", ["arm64-apple-ios", "aarch64-linux-android", ARM64_WINDOWS])
def test_the_systems_register_is_left_alone(linked):
    code = subprocess.check_output([TOOLS / "llvm-objdump", "-d", linked], text=True)
    assert re.search(r"\b[xw]28\b", code)
    assert not re.search(r"\b[xw]18\b", code)
