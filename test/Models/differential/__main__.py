"""Compares generated graphs with ONNX Runtime, in each way that they can be compiled."""

import argparse
import functools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from differential.campaign import findings
from differential.compare import BUILDS
from differential.structure import BATCH

parser = argparse.ArgumentParser("tools/dev compare", description=__doc__)
parser.add_argument("count", type=int, help="how many graphs")
parser.add_argument("--first", type=int, default=0, help="the seed of the first")
parser.add_argument("--alone", action="store_true", help="compile each graph by itself")
parser.add_argument("--builds", nargs="+", choices=BUILDS, default=BUILDS, help="by default all")
parser.add_argument("--jobs", type=int, help="processes; by default one for each CPU")
parser.add_argument("--keep", type=Path, default=Path("findings"), help="where failures are saved")
arguments = parser.parse_args()

batches = {}
for seed in range(arguments.first, arguments.first + arguments.count):
    batches.setdefault(seed if arguments.alone else seed // BATCH, []).append(seed)
failures = 0
with ProcessPoolExecutor(arguments.jobs) as pool:
    check = functools.partial(findings, folder=arguments.keep, builds=arguments.builds)
    results = pool.map(check, batches.values())
    for seeds, found in zip(batches.values(), results, strict=True):
        print(
            f"{seeds[0]} to {seeds[-1]}: {len(found) or 'no'} differences",
            *found,
            sep="\n",
            flush=True,
        )
        failures += len(found)
print(f"{arguments.count} graphs, {failures} differences")
sys.exit(failures > 0)
