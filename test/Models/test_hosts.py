"""Contexts inside programs that fork, take signals, are confined, or cancel a run."""

import multiprocessing
import subprocess
import threading
import time

import numpy as np
import pytest

import onnxc
from harness import ROOT, STRICT, Workshop, assert_same, compiler, floats, graph, ints, noise, texts

RUNTIME = ROOT / "test/Runtime"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """test/Runtime/host.c, which says what it checks."""
    shop = Workshop(tmp_path_factory.mktemp("host"))
    shop.cli("compile", RUNTIME / "busy.onnxtxt", "--state=auto", "--dim=past=0..4", "-o", "busy.a")
    wrapped = ["syscall", "sched_getaffinity", "getauxval", "madvise"]
    sources = [RUNTIME / "host.c", "busy.a", "-pthread", *(f"-Wl,--wrap={f}" for f in wrapped)]
    command = [compiler("cc", "clang"), "-std=c11", *STRICT, "-I.", *sources]
    subprocess.run(command, cwd=shop.folder, check=True)
    return shop.folder / "a.out"


@pytest.mark.quick
@pytest.mark.parametrize("part", ["forks", "signals", "sharing", "pages"])
def test_a_context_in_a_c_program(host, part):
    subprocess.run([host, part], check=True, timeout=120)


# ---- Quotas

V2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
V1 = """31 20 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
32 20 0:28 ROOT /sys/fs/cgroup/cpu rw master:1 - cgroup cgroup rw,cpu,cpuacct
33 20 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"""


def v1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 50000}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "threads"),
    [
        ("0::/", V2, {}, 64),
        ("0::/", V2, {"cpu.max": "max 100000"}, 64),
        ("0::/", V2, {"cpu.max": "400000 100000"}, 4),
        ("0::/", V2, {"cpu.max": "20000 100000"}, 1),
        ("0::/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/", V2, {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b/c", V2, {"a/b/c/cpu.max": "max 1000", "a/cpu.max": "5000 1000"}, 5),
        ("0::/a/b", V2, {"a/b/cpu.max": "2000 1000", "a/cpu.max": "5000 1000"}, 2),
        ("0::/a", V2.replace("fs/cgroup", r"fs/cgroup/x\040y"), {"x y/a/cpu.max": "6 1"}, 6),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/", V1.replace("ROOT", "/"), v1("a", 350000), 7),
        ("2:cpu,cpuacct:/a\n0::/", V1.replace("ROOT", "/"), v1("a", -1), 64),
        ("0::/\n2:cpuacct,cpu:/pod/1", V1.replace("ROOT", "/pod/1"), v1(".", 100000), 2),
        ("2:cpu:/pod/12", V1.replace("ROOT", "/pod/1"), v1(".", 100000), 64),
        ("", "", {}, 64),
    ],
)
def test_the_default_threads_keep_within_each_quota(host, tmp_path, groups, mounts, files, threads):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert int(subprocess.check_output([host, "threads"], cwd=tmp_path)) == threads


# ---- Forks of Python

COUNT = """y = Loop (n, "", x) <body = g (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
    d = Identity (c)  b = Neg (a) }>"""


class Background(threading.Thread):
    """A run on another thread, which is under way once this is made."""

    def __init__(self, session, feeds):
        super().__init__(daemon=True)
        self.session, self.feeds, self.error = session, feeds, None
        self.start()
        while self.is_alive() and not session._lock.locked():
            time.sleep(0.01)
        time.sleep(0.1)

    def run(self):
        try:
            self.session.run(None, self.feeds)
        except onnxc.Error as error:
            self.error = type(error)

    def is_cancelled_within(self, seconds):
        deadline = time.monotonic() + seconds
        while self.is_alive() and time.monotonic() < deadline:
            self.session.cancel()
            self.join(0.01)
        return self.error is onnxc.CancelledError


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_uses_and_replaces_a_session_that_was_in_a_run(shop):
    feeds = {"n": np.array(3), "x": floats(2)}
    artifact = shop.compile(graph(COUNT, feeds))
    busy, sessions = onnxc.Session(artifact, threads=2), [onnxc.Session(artifact, threads=2)]

    def work():
        sessions[0] = onnxc.Session(artifact, threads=2)
        for session in busy, *sessions:
            assert session.run(None, feeds) == [-2]

    endless = Background(busy, feeds | {"n": np.array(2**62)})
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert endless.is_cancelled_within(60)
    assert child.exitcode == 0


# ---- Cancelling


def zeros(*shape):
    return np.zeros(shape, np.float32)


def disjoint_boxes(count):
    return (floats(0, 0, 1, 1) + 2 * np.arange(count, dtype=np.float32)[:, None])[None]


# Each is one kernel or routine that would take from a minute to years.
SLOW = {
    "product": (
        "a = Expand (x, s)  b = Transpose (a)  y = MatMul (a, b)",
        lambda: {"x": zeros(96, 1), "s": ints(96, 2**31 - 1)},
    ),
    "convolution": (
        "y = Conv (x, w)",
        lambda: {"x": zeros(1, 1, 3000, 3000), "w": zeros(16, 1, 999, 999)},
    ),
    "attention": ("y = Attention (x, x, x)", lambda: {"x": zeros(1, 2, 600_000, 16)}),
    "pool": (
        "y = MaxPool <kernel_shape = [2000, 2000]> (x)",
        lambda: {"x": zeros(1, 1, 4000, 4000)},
    ),
    "one sum": (
        "a = Expand (x, s)  y = ReduceSum (a)",
        lambda: {"x": zeros(1, 1), "s": ints(2**23, 2**23)},
    ),
    "suppression": (
        "y = NonMaxSuppression (boxes, scores, most)",
        lambda: {
            "boxes": disjoint_boxes(500_000),
            "scores": zeros(1, 1, 500_000),
            "most": ints(2**30),
        },
    ),
    "split": (
        f'y, z = StringSplit <delimiter = "{"a" * 50_000}b"> (x)',
        lambda: {"x": texts("a" * 5_000_000)},
    ),
    "loop": (COUNT, lambda: {"n": np.array(2**62), "x": floats(2)}),
}


@pytest.mark.one_quick_case
@pytest.mark.parametrize("name", SLOW)
def test_cancel_ends_any_kernel_also_on_one_thread(shop, name):
    body, feeds = SLOW[name][0], SLOW[name][1]()
    artifact = shop.compile(graph(body, feeds, opset=23))
    for threads in 1, 2:
        assert Background(onnxc.Session(artifact, threads), feeds).is_cancelled_within(10)


@pytest.mark.parametrize("length", [0, 1, 1_000_003])
def test_a_loop_that_polls_for_a_cancel_covers_each_element_once(shop, length):
    feeds = {"x": np.arange(length) % 1000}
    model = graph(
        "y = CumSum (x, a)  z = ReduceSum (x)", feeds, 21, "y z", {"x": "n"}, a=np.array(0)
    )
    expected = [feeds["x"].cumsum(), feeds["x"].sum(keepdims=True)]
    assert_same(shop.session(model).run(None, feeds), expected)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_visits_only_the_samples_near_the_image(check, mode):
    regions = floats([-300, -170, 215, 301], [-90, 2, 3, 500], [1, 1, 6, 5], [50, 50, 400, 90])
    operands = {"x": noise(1, 2, 8, 7) - 1, "r": regions, "b": ints(0, 0, 0, 0)}
    body = f'y = RoiAlign <output_height = 2, output_width = 3, mode = "{mode}"> (x, r, b)'
    check(body, operands, tolerance=1e-4)


def test_a_region_of_a_million_pixels_ends(check):
    """Along each axis, 8 of its first bin's 500,000 samples lie within a pixel of the image."""
    operands = {"x": zeros(1, 1, 8, 8) + 1, "r": floats([0, 0, 1e6, 1e6]) + 0.25, "b": ints(0)}
    expected = floats([(8 / 5e5) ** 2, 0], [0, 0])[None, None]
    check("y = RoiAlign <output_height = 2, output_width = 2> (x, r, b)", operands, [expected])
