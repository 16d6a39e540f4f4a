"""Each pass, each verifier error and each reason for which a rule refuses has a lit test.

These checks only read text: that a test names the pass or the message. Lit runs the tests.
"""

import re
import subprocess

import pytest

from harness import BUILD, ROOT

pytestmark = pytest.mark.quick

LIT_TESTS = [
    file.read_text().replace("\\\n// RUN:", "").replace("\\\n# RUN:", "")
    for suffix in ("mlir", "onnxtxt")
    for file in ROOT.glob(f"test/**/*.{suffix}")
]
STRING = r'"((?:[^"\\]|\\.)*)"'


def lines_with(directive, tests=LIT_TESTS):
    return "\n".join(re.findall(rf"{directive}.*", "\n".join(tests)))


def messages(function, pattern):
    """For each call of `function` in those C++ files, the longest fixed part of its message."""
    source = "\n".join(file.read_text() for file in ROOT.glob(pattern))
    source = re.sub(r'"\n *"', "", source)  # A literal may go on in the next line.
    found = set()
    for call in re.finditer(rf'\b{function}\((?:{STRING}|[^;"])*;', source):
        literals = [text.replace("\\", "") for text in re.findall(STRING, call[0])]
        parts = [part.strip() for text in literals for part in re.split(r"{\d}", text)]
        found.add(max(parts, key=len, default=""))
    assert found
    return sorted(found)


def test_each_pass_has_a_filecheck_test():
    usage = subprocess.check_output([BUILD / "bin/onnxc-opt", "--help"], text=True)
    passes = re.findall(r"^ {6}(--[\w-]+)", usage.split("Passes:")[1], re.MULTILINE)
    commands = lines_with("RUN:.*onnxc-opt", [test for test in LIT_TESTS if "FileCheck" in test])
    flags = re.findall(r"--[\w-]+", commands)
    assert "--fuse" in passes
    assert [name for name in passes if name not in flags] == []


def test_each_verifier_error_is_provoked():
    expected = lines_with("expected-error")
    errors = messages("emit(?:Op)?Error", "dialects/**/*.cpp")
    assert [error for error in errors if error not in expected] == []


def test_each_refusal_of_a_rule_has_a_near_miss():
    expected = lines_with("TRACE:")
    reasons = messages("refuse", "passes/Optimize/*.cpp")
    assert [reason for reason in reasons if reason not in expected] == []
