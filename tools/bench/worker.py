"""One system with one model, in a process of its own."""

import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from models import Feeds
from systems import AS_IT_COMES, COMPILERS, DROP_IN, SYSTEMS

PROCESSES = multiprocessing.get_context("spawn")
SLOW_SECONDS = 2
"""A compiler whose run takes longer gets one run in each round."""


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def serve(
    pipe: Connection, system: str, path: Path, threads: int, feeds: Feeds, checked: int
) -> None:
    load = (SYSTEMS | COMPILERS | AS_IT_COMES | DROP_IN)[system]()
    start = time.perf_counter()
    run = load(path, threads)
    outputs = run(feeds)
    first = time.perf_counter() - start
    pipe.send((first, outputs[checked % len(outputs)]))
    del outputs

    is_slow = system in COMPILERS and first > SLOW_SECONDS
    while request := pipe.recv():
        seconds, is_brief = request[0], request[1] or is_slow
        if not is_brief:
            run(feeds)  # The others have had the caches.
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline or len(times) < (1 if is_brief else 3):
            run(feeds)
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))
    pipe.send(peak_resident_bytes())


class PausedProcess:
    """Between rounds the process is stopped, so that no idle pool spins while another is timed."""

    def __init__(self, target: Callable[..., None], *arguments: object) -> None:
        """`target` gets a pipe and the arguments, and sends a first answer unasked."""
        self._pipe, theirs = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=target, args=(theirs, *arguments))
        self._process.start()
        theirs.close()
        self.first_answer = self._answer()

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)

    def _answer(self) -> Any:
        answer = self._pipe.recv()
        self._signal(signal.SIGSTOP)
        return answer

    def ask(self, request: object) -> Any:
        self._signal(signal.SIGCONT)
        self._pipe.send(request)
        return self._answer()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


class Worker(PausedProcess):
    def __init__(
        self, system: str, path: Path, threads: int, feeds: Feeds, checked: int = -1
    ) -> None:
        """`checked` is the position of the output that it keeps."""
        super().__init__(serve, system, path, threads, feeds, checked)
        self.first_result_seconds, self.output = self.first_answer

    def time_round(self, seconds: float) -> float:
        """The median time of a run, over about this long."""
        return float(self.ask((seconds, False)))

    def time_turn(self, seconds: float) -> float:
        """Likewise, but with no run to warm up, and with only one run if that takes so long."""
        return float(self.ask((seconds, True)))

    def finish(self) -> int:
        """Returns the process's peak resident memory, mapped pages included."""
        return int(self.ask(None))
