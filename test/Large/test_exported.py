"""The verdicts of the comparison of exported models."""

import numpy as np
import pytest

from exported.compare import Verdict, judge_output

ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("variant", "actual", "expected", "verdict"),
    [
        ("original", ONES * 1.00001, ONES, Verdict.SAME),
        ("original", ONES * 1.001, ONES, Verdict.WRONG),
        ("original", ONES.astype(np.float64), ONES, Verdict.WRONG),
        ("original", ONES[None], ONES, Verdict.WRONG),
        ("original", ONES, -ONES, Verdict.FRAMEWORK),
        ("fp16", ONES * 1.0005, ONES, Verdict.ROUNDED),
        ("fp16", ONES * 0, ONES, Verdict.WRONG),
        ("fp16", ONES * np.nan, ONES, Verdict.WRONG),
        ("static", ONES * 0.995, ONES * 1.01, Verdict.ROUNDED),
        ("static", ONES * 0.98, ONES * 1.01, Verdict.WRONG),
        ("static", ONES * 1.4, ONES * 1.5, Verdict.WRONG),
    ],
)
def test_verdict(variant, actual, expected, verdict):
    assert judge_output(variant, actual, expected, ONES)[0] == verdict
