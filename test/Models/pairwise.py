"""Pairwise testing: a subset of a test's cases in which any two parameter values still meet.

With 11 shapes, 3 modes and 4 CPUs, 44 of the 132 cases have each shape in each mode, each shape on
each CPU, and each mode on each CPU.
"""

import itertools
from collections import defaultdict


def pairs_in(item):
    """Each `parametrize` mark is one parameter. Values may be arrays, so their identity counts."""
    values = []
    for mark in item.iter_markers("parametrize"):
        names = (mark.args[0],) if isinstance(mark.args[0], str) else mark.args[0]
        values.append(tuple((name, id(item.callspec.params[name])) for name in names))
    return set(itertools.combinations(values, min(len(values), 2)))


def beyond_pairs(items):
    """The items that are left when those with the most new pairs are taken, one at a time."""
    tests = defaultdict(dict)
    for item in items:
        tests[item.function][item] = pairs_in(item)
    for cases in tests.values():
        missing = set().union(*cases.values())
        while missing:
            gains = {item: len(pairs & missing) for item, pairs in cases.items()}
            missing -= cases.pop(max(gains, key=gains.get))
        yield from cases
