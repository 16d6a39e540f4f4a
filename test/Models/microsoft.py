"""Checks one node of com.microsoft, with its operands known only in a run and as constants."""

from itertools import zip_longest

import numpy as np
import onnxruntime

from harness import assert_same, node, noting, reference, side_by_side

IS_CURRENT = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32)
"""Whether the installed ONNX Runtime has all that these tests use."""


def i32(*values):
    return np.array(values, np.int32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def build(op, operands, outputs=1, free=None, constant=(), **attributes):
    """The model and its feeds. An operand that is None is left out."""
    given = {name: np.asarray(value) for name, value in operands.items() if value is not None}
    feeds = {name: value for name, value in given.items() if name not in constant}
    model = node(
        f"com.microsoft.{op}",
        feeds,
        " ".join(f"out{k}" for k in range(outputs)),
        [name if name in given else "" for name in operands],
        free,
        {name: given[name] for name in given if name in constant},
        **attributes,
    )
    return model, feeds


class Case:
    """A node twice: with its operands fed, and with all but the first as constants.

    `expected` has the outputs, or is their number if ONNX Runtime gives them. A current ONNX
    Runtime must agree with given ones. `masks` say which elements of the first outputs are defined.
    """

    def __init__(self, op, operands, expected=1, masks=(), free=None, **attributes):
        is_given = not isinstance(expected, int)
        count = len(expected) if is_given else expected
        self.op, self.masks = op, masks
        self.forms = [
            build(op, operands, count, free, **attributes),
            build(op, operands, count, constant=list(operands)[1:], **attributes),
        ]
        if not is_given:
            self.expected = reference(*self.forms[0])
            return
        self.expected = [y.astype(np.float32) if y.dtype == float else y for y in expected]
        if IS_CURRENT:
            self.compare(reference(*self.forms[0]))

    def compare(self, outputs):
        def defined(arrays):
            return [
                y if m is None else np.where(m, y, 0) for y, m in zip_longest(arrays, self.masks)
            ]

        with noting(f"in {self.op}"):
            assert_same(defined(outputs), defined(self.expected))


def check_all(shop, cases):
    """They are compiled side by side, as one model."""
    whole, feeds = side_by_side(form for case in cases for form in case.forms)
    outputs = iter(shop.session(whole).run(None, feeds))
    for case in cases:
        for _ in case.forms:
            case.compare([next(outputs) for _ in case.expected])


def check(shop, *arguments, **options):
    check_all(shop, [Case(*arguments, **options)])


def numbered(operands):
    return {f"x{k}": x for k, x in enumerate(operands)}
