"""Times all-MiniLM-L6-v2 in onnxc and in ONNX Runtime, on one thread and 128 tokens.

python compare.py minilm.onnx minilm.so
"""

import statistics
import sys
import time

import numpy as np
import onnxruntime

import onnxc

TOKENS = 128
RUNS = 50


def main(model: str, artifact: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = {
        "onnxc": onnxc.Session(artifact, threads=1),
        "ONNX Runtime": onnxruntime.InferenceSession(model, options),
    }
    ids = np.random.default_rng(0).integers(1000, 30000, (1, TOKENS))
    feeds = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    ours, theirs = (session.run(None, feeds)[0] for session in sessions.values())

    # The two take turns, so that a change in the machine's speed affects both alike.
    seconds: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(RUNS):
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, feeds)
            seconds[name].append(time.perf_counter() - start)

    for name, times in seconds.items():
        print(f"{name:<14}{1000 * statistics.median(times):.1f} ms")
    print(f"{'difference':<14}{np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
