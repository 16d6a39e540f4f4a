"""A quick run of the generated graphs, and of what finds their faults."""

import signal
import subprocess
import sys

import pytest

from differential.campaign import findings
from differential.compare import difference
from differential.shrink import shrink
from differential.structure import BATCH, OPSETS, generate
from harness import ROOT

FIRSTS = range(0, len(OPSETS) * BATCH, BATCH)


@pytest.mark.parametrize("first", [*FIRSTS[:-1], pytest.param(FIRSTS[-1], marks=pytest.mark.quick)])
def test_every_build_agrees_with_onnx_runtime(tmp_path, first):
    assert findings(range(first, first + BATCH), tmp_path) == []


def test_a_seed_gives_the_same_graph_again():
    assert generate(5).model() == generate(5).model() != generate(6).model()


def test_a_wrong_element_is_noticed():
    graph = next(g for g in map(generate, range(20)) if g.outputs[0].values[1].size)
    wrong = graph.outputs[0].values[1] = graph.outputs[0].values[1].copy()
    wrong.flat[-1] = not wrong.flat[-1]
    assert "in run 1 has 1 of" in difference(graph, "default")


def test_a_graph_shrinks_to_the_node_that_fails():
    def has_product(graph):
        return any(node.proto.op_type == "MatMul" for node in graph.nodes)

    graph = next(g for g in map(generate, range(99)) if has_product(g) and len(g.nodes) > 15)
    assert [node.proto.op_type for node in shrink(graph, has_product).nodes] == ["MatMul"]


@pytest.mark.parametrize(("at_end", "offset"), [(True, 12), (False, -1)])
def test_a_guard_page_kills(at_end, offset):
    script = f"""import ctypes, guarded
pages = guarded.Pages({at_end})
address = pages.allocate(12, 4)
ctypes.string_at(address, 12)
print("inside", flush=True)
ctypes.string_at(address + {offset}, 1)[0]"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=ROOT / "test/Models", capture_output=True, check=False)
    assert (result.stdout, result.returncode) == (b"inside\n", -signal.SIGSEGV)
