"""Writes the references: of passes and dialects from TableGen, and of ops from the compiler.

It runs in the build environment, through `tools/dev docs`. With --check it only compares.
"""

import json
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAIN = Path(sys.executable).parents[1]
NOTICE = "`tools/dev docs` generates this page from the source; edit that instead."


def tablegen(source: str, *flags: str) -> str:
    command: list[str | Path] = [TOOLCHAIN / "bin/mlir-tblgen", *flags, ROOT / source]
    text = subprocess.check_output([*command, f"-I{ROOT}", f"-I{TOOLCHAIN}/include"], text=True)
    # Markers for another site's renderer, and what only C++ needs to know.
    text = re.sub(r"^(<!--.*-->|\[TOC\]|(Traits|Interfaces|Effects): .*)\n", "", text, flags=re.M)
    return re.sub(r" \(::onnxc::.*\)$", "", text, flags=re.M)


def page(title: str, introduction: str, body: str) -> str:
    lines = f"# {title}\n\n{introduction}\n{NOTICE}\n\n{body}".splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip() + "\n"


def op_table() -> str:
    ops = json.loads(subprocess.check_output([ROOT / "build/bin/onnxc", "ops", "--json"]))
    text = ""
    for domain, members in groupby(ops, key=lambda op: op["domain"]):
        text += f"\n## {domain}\n\n| Op | How | Limits |\n|---|---|---|\n"
        text += "".join(f"| {op['name']} | {op['how']} | {op['limits']} |\n" for op in members)
    return text


def pages() -> dict[str, str]:
    passes = tablegen("passes/Passes.td", "-gen-pass-doc")
    dialects = "".join(
        tablegen(f"dialects/{name}/{name}.td", "-gen-dialect-doc", f"-dialect={name.lower()}")
        for name in ("Onnx", "Graph", "Plan")
    )
    dialects = re.sub(r"^Syntax:\n\n```\n(?:operation ::= )?", "```\n", dialects, flags=re.M)
    # The syntax of an op says what its tables of operands and attributes would.
    dialects = re.sub(r"^#### .*?(?=^#{1,3} |\Z)", "", dialects, flags=re.M | re.S)
    return {
        "op-table.md": page(
            "Table of ops",
            "An op is *lowered* by the compiler, *expanded* from the standard's own function,\n"
            "*converted* to the op that replaced it, or *refused*. [ops.md](ops.md) has the\n"
            "limits that all share.",
            op_table(),
        ),
        "passes.md": page(
            "Passes",
            "Each runs alone in `onnxc-opt`, as do the CPU's `--emit-cpu` and `--lower-to-llvm`.\n"
            "[architecture.md](architecture.md) gives their order.",
            re.sub(r"^#(#+) ", r"\1 ", passes, flags=re.M),
        ),
        "dialects.md": page(
            "Dialects",
            "The IR that `--dump ir` prints.",
            re.sub(r"^(#+) ", r"#\1 ", dialects, flags=re.M),
        ),
    }


def main() -> None:
    for name, text in pages().items():
        path = ROOT / "docs" / name
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"docs/{name} is stale; run tools/dev docs")


if __name__ == "__main__":
    main()
