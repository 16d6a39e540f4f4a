"""Checks the artifacts of this folder on a GPU, and times them beside cuBLAS and PyTorch."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from device import Device

FOLDER = Path(__file__).parent
SECONDS_FOR_ALL, SECONDS_FOR_ONE = 570, 120
COLUMNS = {
    "case": "",
    "result": "",
    "error": ".1e",
    "ms": ".3f",
    "TFLOP/s": ".1f",
    "peer": "",
    "peer's ms": ".3f",
    "speed-up": ".2f",
}


def run_case(name: str, rounds: int, seconds: float) -> dict[str, Any]:
    """In a process of its own, since a fault ruins the CUDA context."""
    command = [sys.executable, str(FOLDER / "run_case.py"), name, str(rounds)]
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return {"result": "FAILS", "reason": f"it did not end within {seconds:.0f} s"}
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        return {"result": "FAILS", "reason": last_line or f"status {process.returncode}"}
    row: dict[str, Any] = json.loads(process.stdout)
    return row


def print_table(rows: list[dict[str, Any]]) -> None:
    lines = [list(COLUMNS)] + [
        [format(row[column], style) if column in row else "" for column, style in COLUMNS.items()]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    for row in rows:
        if "reason" in row:
            print(f"{row['case']}: {row['reason']}")


def main() -> int:
    cases = list(json.loads((FOLDER / "cases.json").read_text()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, metavar="CASE")
    parser.add_argument("--rounds", type=int, default=9, help="the turns that each system gets")
    options = parser.parse_args()
    print(f"On {Device().name}", flush=True)

    deadline, rows = time.monotonic() + SECONDS_FOR_ALL, []
    for name in options.only:
        seconds = min(SECONDS_FOR_ONE, max(deadline - time.monotonic(), 1))
        rows.append({"case": name} | run_case(name, options.rounds, seconds))
    print_table(rows)
    return 0 if all(row["result"] == "matches" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
