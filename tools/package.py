"""Makes an installation that needs nothing but glibc, and packs it. `tools/dev` starts it.

To what `cmake --install` gives, it adds the toolchain's shared libraries and their licences.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PATCHELF = Path(sys.executable).with_name("patchelf")
PRIVATE = "lib/onnxc"
"""Where no other program finds them, since one of the libraries is libstdc++."""
LINKED_IN = ("cli11", "lld", "llvmdev", "mlir")
"""The packages whose code is in onnxc's own binaries."""


def libraries_of(program: Path, toolchain: Path) -> list[Path]:
    """The shared libraries that the program loads from the toolchain."""
    listing = subprocess.check_output(["ldd", program], text=True)
    found = map(Path, re.findall(r"=> (.*) \(0x", listing))
    return [path for path in found if path.resolve().is_relative_to(toolchain)]


def write_notice(toolchain: Path, libraries: list[Path], manual: Path) -> None:
    """Names each package that a library is from, and copies its licence from conda's cache."""
    files, lines = {library.resolve() for library in libraries}, []
    for record in sorted((toolchain / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        owns = any(toolchain / file in files for file in package["files"])
        if owns or package["name"] in LINKED_IN:
            lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
            texts = Path(package.get("extracted_package_dir", ""), "info/licenses")
            if texts.is_dir():
                shutil.copytree(texts, manual / "licences" / package["name"], dirs_exist_ok=True)
    (manual / "NOTICE").write_text("onnxc includes conda-forge's builds of:\n\n" + "".join(lines))


def unlink_source(page: Path) -> None:
    """A link to what is not installed becomes its text."""

    def keep(link: re.Match[str]) -> str:
        return link[0] if (page.parent / link[2]).exists() else link[1]

    page.write_text(re.sub(r"\[([^][]*)\]\((?!http)([^)#]+)[^)]*\)", keep, page.read_text()))


def set_search_path(binary: Path, path: str) -> None:
    subprocess.run([PATCHELF, "--force-rpath", "--set-rpath", path, binary], check=True)


def install(build: Path, toolchain: Path, prefix: Path) -> None:
    for component in "compiler", "manual":
        options = ["--prefix", str(prefix), "--component", component, "--strip"]
        subprocess.check_output([toolchain / "bin/cmake", "--install", build, *options])
    set_search_path(prefix / "bin/onnxc", f"$ORIGIN/../lib:$ORIGIN/../{PRIVATE}")
    set_search_path((prefix / "lib/libonnxc.so").resolve(), f"$ORIGIN/../{PRIVATE}")
    for guest in prefix.glob("lib/libonnxc_*.so"):
        subprocess.run([PATCHELF, "--remove-rpath", guest], check=True)

    libraries = libraries_of(build / "bin/onnxc", toolchain)
    shutil.rmtree(prefix / PRIVATE, ignore_errors=True)
    (prefix / PRIVATE).mkdir()
    for library in libraries:
        copy = prefix / PRIVATE / library.name
        subprocess.run([toolchain / "bin/llvm-strip", "-S", library, "-o", copy], check=True)
        set_search_path(copy, "$ORIGIN")

    manual = prefix / "share/doc/onnxc"
    for page in manual / "README.md", *manual.glob("docs/*.md"):
        unlink_source(page)
    write_notice(toolchain, libraries, manual)


def oldest_glibc(prefix: Path, toolchain: Path) -> int:
    """Its minor version."""
    binaries = [prefix / "bin/onnxc", *prefix.glob("lib/*.so"), *(prefix / PRIVATE).iterdir()]
    listing = subprocess.check_output([toolchain / "bin/llvm-readelf", "-V", *binaries], text=True)
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing)))


def write_wheel(build: Path, prefix: Path, version: str, glibc: int, output: Path) -> None:
    """It takes the installation."""
    tree = prefix.with_name("wheel")
    shutil.copytree(build / "python", tree, ignore=shutil.ignore_patterns("__pycache__"))
    (prefix / "lib/libonnxc.so").unlink()  # A wheel has no links, and would hold a second copy.
    prefix.rename(tree / "onnxc/_prefix")
    info = tree / f"onnxc-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: onnxc\nVersion: {version}\n"
        "Summary: An ahead-of-time compiler for ONNX models\n"
        "Requires-Python: >=3.11\nRequires-Dist: numpy\n"
        f"Description-Content-Type: text/markdown\n\n{(ROOT / 'README.md').read_text()}"
    )
    (info / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: onnxc\nRoot-Is-Purelib: false\n"
        f"Tag: py3-none-manylinux_2_{glibc}_x86_64\n"
    )
    (info / "entry_points.txt").write_text("[console_scripts]\nonnxc = onnxc.__main__:main\n")
    subprocess.run([sys.executable, "-m", "wheel", "pack", tree, "-d", output], check=True)


def package(build: Path, toolchain: Path, output: Path) -> None:
    version = subprocess.check_output([build / "bin/onnxc", "--version"], text=True).split()[1]
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        prefix = Path(temporary, f"onnxc-{version}")
        install(build, toolchain, prefix)
        archive = output / f"{prefix.name}-linux-x86_64.tar.gz"
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(prefix, prefix.name)
        print(archive)
        write_wheel(build, prefix, version, oldest_glibc(prefix, toolchain), output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["install", "package"])
    for folder in "build", "toolchain", "destination":
        parser.add_argument(folder, type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    if options.command == "package":
        package(options.build, options.toolchain, options.destination)
    else:
        install(options.build, options.toolchain, options.destination)
        print(f"installed {options.destination}/bin/onnxc")


if __name__ == "__main__":
    main()
