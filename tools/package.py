"""Lays out an installation that needs nothing but glibc, and packs it. `tools/dev` starts it."""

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


def libraries_of(program: Path, owners: list[Path]) -> list[Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    found = map(Path, re.findall(r"=> (.*) \(0x", listing))
    return [path for path in found if any(map(path.resolve().is_relative_to, owners))]


def write_notice(toolchain: Path, libraries: list[Path], manual: Path) -> None:
    """Names each package that a library is from, and copies its licence from conda's cache."""
    files, lines = {library.resolve() for library in libraries}, []
    for record in sorted((toolchain / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        owns = any(toolchain / file in files for file in package["files"])
        if owns or package["name"] in ("lld", "cli11"):  # Those are linked in.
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


def install(build: Path, toolchain: Path, prefix: Path) -> None:
    def place(source: Path, folder: str, search_path: str) -> None:
        copy = prefix / folder / source.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        subprocess.run([toolchain / "bin/llvm-strip", "-S", source, "-o", copy], check=True)
        subprocess.run([PATCHELF, "--force-rpath", "--set-rpath", search_path, copy], check=True)

    libraries = libraries_of(build / "bin/onnxc", [build, toolchain])
    shutil.rmtree(prefix / PRIVATE, ignore_errors=True)
    place(build / "bin/onnxc", "bin", f"$ORIGIN/../{PRIVATE}")
    for library in libraries:
        place(library, PRIVATE, "$ORIGIN")
    for folder in "include/onnxc", "lib/cmake/onnxc":
        shutil.copytree(build / folder, prefix / folder, dirs_exist_ok=True)
    manual = prefix / "share/doc/onnxc"
    shutil.copytree(ROOT / "docs", manual / "docs", dirs_exist_ok=True)
    shutil.copy(ROOT / "README.md", manual)
    for page in manual / "README.md", *manual.glob("docs/*.md"):
        unlink_source(page)
    write_notice(toolchain, libraries, manual)


def oldest_glibc(prefix: Path, toolchain: Path) -> int:
    """Its minor version."""
    command: list[Path | str] = [
        toolchain / "bin/llvm-readelf",
        "-V",
        *(prefix / PRIVATE).iterdir(),
    ]
    listing = subprocess.check_output([*command, prefix / "bin/onnxc"], text=True)
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing)))


def write_wheel(build: Path, prefix: Path, version: str, glibc: int, output: Path) -> None:
    """It takes the installation."""
    tree = prefix.with_name("wheel")
    shutil.copytree(build / "python", tree, ignore=shutil.ignore_patterns("__pycache__"))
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
