"""Times onnxc against its peers. docs/performance.md describes the method."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import compilers
import decoding
import drop_in
import memory
import pieces
import platforms
import reference
import tiny
from against import LEAST_ROUNDS, print_against
from catalog import MODELS
from compile_time import DEFAULT_MODELS, print_compile_times
from compiling import compile_model, print_scaling
from models import SUITE, Feeds
from quantized import QUANTIZED_SUITE
from systems import SYSTEMS, build_probe
from tables import MIB, milliseconds, print_table
from worker import PROCESSES, Worker

PEERS = [system for system in SYSTEMS if system != "onnxc"]


@dataclass(frozen=True)
class Measurement:
    rounds: list[float]
    first_result: float
    peak_bytes: int
    error: float


def fma_peak(folder: Path) -> float:
    """One core's FLOP/s."""
    return 1e9 * float(subprocess.check_output(build_probe("peak", folder)))


def prepare(name: str) -> tuple[Path, Feeds, reference.Reference]:
    model = MODELS[name]
    path, feeds = model.file(), model.feeds()
    return path, feeds, reference.compute((model.original or model).file(), feeds, model.output)


def measure(
    name: str,
    feeds: Feeds,
    files: dict[str, Path],
    expected: reference.Reference,
    threads: int,
    options: argparse.Namespace,
) -> dict[str, Measurement]:
    """Leaves out a further peer that fails or is wrong. onnxc and the first peer must be right."""

    def reject(system: str, complaint: str) -> None:
        message = f"{name} on {system} {complaint}"
        if system not in PEERS[1:]:
            sys.exit(message)
        print(message, file=sys.stderr)

    with ExitStack() as stack:
        workers = {}
        for system, path in files.items():
            try:
                worker = Worker(system, path, threads, feeds, MODELS[name].output)
                workers[system] = stack.enter_context(closing(worker))
            except EOFError:
                reject(system, "fails")
        errors = {system: expected.error(worker.output) for system, worker in workers.items()}
        tolerance = (
            reference.QUANTIZED_TOLERANCE * errors[PEERS[0]]
            if MODELS[name].original
            else reference.TOLERANCE
        )
        for system, error in errors.items():
            if not error <= tolerance:
                reject(system, f"does not match: its error is {error:.1e}")
                del workers[system]
        rounds = [
            {system: worker.time_round(options.seconds) for system, worker in workers.items()}
            for _ in range(options.rounds)
        ]
        return {
            system: Measurement(
                [times[system] for times in rounds],
                worker.first_result_seconds,
                worker.finish(),
                errors[system],
            )
            for system, worker in workers.items()
        }


def speed_up(ours: Measurement, theirs: Measurement) -> float:
    """The median of the rounds' ratios, which a drift in the machine's speed leaves alone."""
    return statistics.median(b / a for a, b in zip(ours.rounds, theirs.rounds, strict=True))


def start_up_share(ours: Measurement, theirs: Measurement) -> float:
    """Our time to the first result less 1.2 steady runs, over theirs less one."""
    own = ours.first_result - 1.2 * statistics.median(ours.rounds)
    return max(own, 0) / (theirs.first_result - statistics.median(theirs.rounds))


def print_means(gains: dict[int, dict[str, list[float]]]) -> None:
    """`gains` are the speed-ups over each peer, by threads and model."""
    rows = []
    for threads, by_model in gains.items():
        suite = {name: by_model[name] for name in SUITE}
        series = [
            [over[0] for over in suite.values()],
            [min(over) for over in suite.values()],
            [over[0] for name, over in suite.items() if name not in ("mlp", "lstm")],
        ]
        rows.append([str(threads), *(f"{statistics.geometric_mean(s):.2f}" for s in series)])
    header = [f"vs. {PEERS[0]}", "vs. the faster peer", f"vs. {PEERS[0]}, without mlp and lstm"]
    print_table("Geometric means over the suite", ["Threads", *header], rows)


def print_quantized_means(gains: dict[int, dict[str, list[float]]]) -> None:
    rows = []
    for threads, by_model in gains.items():
        suite = [by_model[name] for name in QUANTIZED_SUITE]
        series = [[over[0] for over in suite], list(map(min, suite))]
        rows.append([str(threads), *(f"{statistics.geometric_mean(s):.2f}" for s in series)])
    title = "Geometric means over the decoder and quantized suite"
    print_table(title, ["Threads", f"vs. {PEERS[0]}", "vs. the faster peer"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default all of: {', '.join(MODELS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9, help="the turns that each system gets")
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a turn")
    parser.add_argument("--cpu", help="compile for this CPU rather than this machine's")
    parser.add_argument("--memory", action="store_true", help="measure plans and budgets instead")
    parser.add_argument(
        "--tiny", action="store_true", help="measure MLPerf Tiny as firmware instead"
    )
    parser.add_argument("--decoding", action="store_true", help="measure a cache in place instead")
    parser.add_argument("--pieces", action="store_true", help="time budgets at free sizes instead")
    parser.add_argument("--compilers", action="store_true", help="time IREE and TVM instead")
    parser.add_argument("--trees", action="store_true", help="time tree ensembles instead")
    parser.add_argument(
        "--llama",
        nargs="*",
        choices=["smollm2", "qwen3"],
        help="time decoders against llama.cpp instead: both, or the one so named",
    )
    parser.add_argument(
        "--precision",
        choices=["bf16", "f16"],
        help="compile with this precision, and leave OpenVINO its defaults",
    )
    parser.add_argument(
        "--platforms", action="store_true", help="time artifacts under wine and in Node instead"
    )
    parser.add_argument(
        "--ort-web",
        type=Path,
        metavar="FILE",
        help="the ES module of onnxruntime-web, to time beside those",
    )
    parser.add_argument(
        "--drop-in", action="store_true", help="time InferenceSession and the provider instead"
    )
    parser.add_argument("--scaling", action="store_true", help="compile growing graphs instead")
    parser.add_argument(
        "--compile-time",
        action="store_true",
        help="time compiling beside ONNX Runtime's loading instead",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="ONNXC",
        help="time against the artifacts of this other executable instead",
    )
    parser.add_argument(
        "--exported",
        nargs="*",
        metavar="PATTERN",
        help="compare the answers for small exported models instead: all, or those so named",
    )
    parser.add_argument(
        "--single-ops",
        nargs="*",
        metavar="PATTERN",
        help="time models of one op each instead: all, or those so named",
    )
    parser.add_argument(
        "--scales", type=float, nargs="+", default=[1, 0.6, 1.3], help="of those models' sizes"
    )
    parser.add_argument(
        "--failed", action="store_true", help="only the exported models that failed last"
    )
    options = parser.parse_args()
    known = SUITE if options.memory or options.compilers else MODELS
    if unknown := [name for name in options.models if name not in known]:
        parser.error(f"unknown model {unknown[0]}; there are: {', '.join(known)}")
    if options.against and options.rounds < LEAST_ROUNDS:
        parser.error(f"--against needs at least {LEAST_ROUNDS} rounds for its intervals")
    return options


def main(folder: Path) -> None:
    options = parse_options()
    flags = ["--cpu", options.cpu] if options.cpu else []
    if options.compile_time:
        print_compile_times(folder, options.models or DEFAULT_MODELS, flags, options.rounds)
        return
    if options.tiny:
        tiny.print_firmware(folder, options.against)
        return
    if options.against:
        names, seconds = options.models or list(MODELS), options.rounds * options.seconds
        print_against(
            folder, options.against, names, flags, options.threads, options.rounds, seconds
        )
        return
    if options.exported is not None:
        from exported.report import print_comparison  # It loads ONNX Runtime and its tools.

        print_comparison(options.exported, options.failed)
        return
    if options.single_ops is not None:
        from floor import print_floor  # So does this.

        print_floor(folder, options.single_ops, options.scales, options.rounds)
        return
    if options.trees:
        from trees import print_trees  # And this.

        print_trees(folder, options.threads, options.rounds)
        return
    if options.llama is not None:
        import llama

        llama.print_times(folder, options.llama, options.threads, options.rounds)
        return
    if options.precision:
        import precision

        precision.print_times(
            folder, options.models, options.precision, options.threads, options.rounds
        )
        return
    if options.platforms:
        platforms.print_times(
            folder, options.models, options.threads, options.rounds, options.ort_web
        )
        return
    if options.drop_in:
        drop_in.print_times(folder, options.models or list(SUITE), options.threads, options.rounds)
        return
    if options.memory:
        memory.print_plans(folder, options.models or list(SUITE), options.threads)
        memory.print_budgets(folder, options.threads, options.rounds)
        return
    if options.pieces:
        pieces.print_times(folder, options.threads, options.rounds)
        return
    if options.decoding:
        decoding.print_all(folder, options.threads, options.rounds)
        return
    if options.scaling:
        print_scaling(folder)
        return
    if options.compilers:
        compilers.print_times(
            folder, options.models or list(SUITE), options.threads, options.rounds
        )
        return
    peak = fma_peak(folder)
    print(f"One core peaks at {peak / 1e9:.0f} GFLOP/s.")
    compiles, speeds, startups = [], [], []
    gains: dict[int, dict[str, list[float]]] = {threads: {} for threads in options.threads}
    for name in options.models or MODELS:
        print(f"{name}...", file=sys.stderr)
        # In another process, or its memory would count towards the compiler's peak.
        with ProcessPoolExecutor(1, PROCESSES) as pool:
            path, feeds, expected = pool.submit(prepare, name).result()
        # Beyond the suites there is one peer: OpenVINO lacks some ops of the real files.
        peers = PEERS if name in SUITE | QUANTIZED_SUITE else PEERS[:1]
        files = {"onnxc": folder / "model.so"} | dict.fromkeys(peers, path)
        seconds, held = compile_model(path, files["onnxc"], flags)
        size = path.stat().st_size
        compiles.append([path.stem, f"{size / MIB:.1f}", f"{seconds:.1f}", f"{held / MIB:.0f}"])
        for threads in options.threads:
            results = measure(name, feeds, files, expected, threads, options)
            ours, timed = results["onnxc"], [peer for peer in peers if peer in results]
            blanks = ["fails" if peer in peers else "" for peer in PEERS if peer not in timed]
            share = expected.flops / statistics.median(ours.rounds) / (peak * threads)
            gains[threads][name] = [speed_up(ours, results[peer]) for peer in timed]
            error = f"{ours.error:.0e}"
            if MODELS[name].original:
                error = f"{ours.error:.3f} / {results[PEERS[0]].error:.3f}"
            speeds.append(
                [name, str(threads)]
                + [milliseconds(statistics.median(result.rounds)) for result in results.values()]
                + blanks
                + [f"{speed_up(ours, results[peer]):.2f}" for peer in timed]
                + blanks
                + [f"{share:.0%}" if name in SUITE else "", error]
            )
            startups.append(
                [name, str(threads)]
                + [
                    f"{milliseconds(r.first_result)} / {r.peak_bytes / MIB:.0f}"
                    for r in results.values()
                ]
                + blanks
                + [f"{start_up_share(ours, results[PEERS[0]]):.2f}"]
            )

    ratios = [f"vs. {peer}" for peer in PEERS]
    print_table(
        "Median ms, and the speed-up of onnxc",
        ["Model", "Threads", *SYSTEMS, *ratios, "Of peak", "Error"],
        speeds,
    )
    if SUITE.keys() <= set(options.models or MODELS):
        print_means(gains)
    if QUANTIZED_SUITE.keys() <= set(options.models or MODELS):
        print_quantized_means(gains)
    print_table(
        "ms to the first result / peak MiB of the process",
        ["Model", "Threads", *SYSTEMS, "Start-up"],
        startups,
    )
    print_table("Compiling", ["Model", "File MiB", "Seconds", "Peak MiB"], compiles)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
