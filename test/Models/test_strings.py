"""Tensors of strings, and regular expressions."""

import itertools
import re

import numpy as np
import pytest

import onnxc
from harness import assert_same, floats, graph, ints, node, side_by_side, texts


@pytest.mark.quick
def test_strings_are_moved_and_compared_wherever_they_come_from(shop):
    body = """
        joined = StringConcat (a, b)  same = Equal (joined, known)
        picked = Where (same, known, a)  both = Concat <axis = 0> (picked, joined)
        y, first, inverse = Unique (both)
    """
    feeds = {"a": texts("ab", "", "zoë", "x"), "b": texts("c", "", "!", "y")}
    model = graph(body, feeds, outputs="same both y inverse", known=texts("abc", "", "zoë", "xy"))
    shop.check(model, feeds)


def test_many_strings_and_odd_ones_come_back_whole(shop):
    x = texts("a\0b", "🙂" * 5000, *map(str, range(5000)))
    shop.check(graph("y = Identity (x)", {"x": x}), {"x": x}, expected=[x])


def test_a_string_with_the_hash_of_a_constant_is_not_taken_for_it(shop):
    known, twin = "8yn0iYCKYHlIj4-BwPqk", "GReLUrM4wMqfg9yzV3KQ"  # They collide in FNV-1a.
    x = texts(twin, known, twin)
    model = graph("y = Equal (x, k)  z = Identity (x)", {"x": x}, outputs="y z", k=texts(known))
    shop.check(model, {"x": x}, expected=[np.array([False, True, False]), x])


def test_numbers_become_the_shortest_text_that_gives_them_back(check):
    operands = {
        "f": floats(0.3, 100, -1e-7, 16777216, np.nan, -np.inf),
        "d": np.array([0.1, 1 / 3]),
        "i": ints(0, -(2**63)),
        "u": np.array([2**64 - 1], np.uint64),
    }
    expected = [
        texts("0.3", "100", "-1e-07", "16777216", "NaN", "-INF"),
        texts("0.1", "0.3333333333333333"),
        texts("0", str(-(2**63))),
        texts(str(2**64 - 1)),
    ]
    body = " ".join(f"{name}s = Cast <to = 8> ({name})" for name in operands)
    check(body, operands, expected, outputs="fs ds is us")


def test_text_becomes_numbers_or_fails_the_run(shop):
    x = texts("1e3", " -2.75", "9007199254740993", "+7 ")
    model = graph("[it] f = Cast <to = 11> (x)  i = Cast <to = 7> (x)", {"x": x}, outputs="f i")
    expected = [np.array([1e3, -2.75, 2.0**53, 7]), ints(1000, -2, 2**53 + 1, 7)]
    artifact = shop.check(model, {"x": x}, expected=expected, tolerance=0)
    with pytest.raises(onnxc.InvalidError, match="'3 apples' is not a number"):
        onnxc.Session(artifact).run(None, {"x": texts("1", "3 apples", "", "")})


@pytest.mark.parametrize("delimiter", [None, ",", ", "])
def test_splitting_is_as_in_python(shop, delimiter):
    feeds, cases, expected = {"x": texts("a, b,c , d ", "", "  one  two\tthree ", ",,")}, [], []
    for limit in -1, 0, 2:
        attributes = {"maxsplit": limit} | ({"delimiter": delimiter} if delimiter else {})
        cases.append((node("StringSplit", feeds, "y n", **attributes), feeds))
        parts = [text.split(delimiter, limit) for text in feeds["x"]]
        padded = [part + [""] * (max(map(len, parts)) - len(part)) for part in parts]
        expected += [texts(*padded), ints(*map(len, parts))]
    shop.check(*side_by_side(cases), expected=expected)


@pytest.mark.parametrize(
    ("action", "expected"),
    [("UPPER", ["ÉTÉ", "ΟΔΟΣ", "STRAßE ЯK"]), ("LOWER", ["été", "οδος", "straße яk"])],
)
def test_case_changes_beyond_ascii(shop, action, expected):
    x = texts("Été", "ÜBER", "οδος", "Straße Яk")
    model = node("StringNormalizer", {"x": x}, case_change_action=action, stopwords=["über"])
    shop.check(model, {"x": x}, expected=[texts(*expected)])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams_of_words_with_skips(shop, mode):
    x = np.random.default_rng(0).choice(texts(*"abcd"), (3, 30))
    model = node(
        "TfIdfVectorizer",
        {"x": x},
        mode=mode,
        pool_strings=[*"ac", *"abbacc", *"abcccc"],
        ngram_counts=[0, 2, 8],
        ngram_indexes=[0, 1, 2, 3, 4, 5, 6],
        weights=[0.5, 1, 2, 3, 4, 5, 6],
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
    )
    shop.check(model, {"x": x})


TEXTS = texts(*("".join(t) for n in range(5) for t in itertools.product("abA1 \né.", repeat=n)))


PATTERNS = [
    "",
    "(a|b)*a(a|b){2}",
    "a{1,2}?b{2,}|(?:1+)?",
    "(a*)*(|b)+",
    r"[^a\d][\w.-]*",
    r"[]a]+|[\x41-\x42é]\.",
    ".*",
    "(?s)..|(?-s:.)a.",
    "(?i)A(?-i:a)b?",
    r".*\ba+\b.*",
    r"a\B.+|\s\S",
    "(?m)^a$\n^.*$",
    r"(?P<name>\Aa)+\056?",
    "a{,|1}",
]


@pytest.mark.quick
def test_patterns_match_what_python_says(shop):
    model, feeds = side_by_side(
        (node("RegexFullMatch", {"x": TEXTS}, pattern=each), {"x": TEXTS}) for each in PATTERNS
    )
    for pattern, y in zip(PATTERNS, shop.session(model).run(None, feeds), strict=True):
        expected = np.array([bool(re.fullmatch(pattern, text, re.ASCII)) for text in TEXTS])
        assert TEXTS[y != expected].tolist() == [], pattern


def test_the_syntax_that_only_re2_has(shop):
    model = node(
        "RegexFullMatch", {"x": TEXTS}, pattern=r"[[:upper:][:^graph:]]+\Q.\E?\x{e9}*\z|(?i)É"
    )
    shop.check(model, {"x": TEXTS})


def test_a_pattern_that_nests_too_deeply_is_refused(shop):
    model = node("RegexFullMatch", {"x": TEXTS}, pattern="(" * 300 + ")" * 300)
    assert "nests more than" in shop.refusal(model, status=3)


# ---- What a loop's trips leave behind


def loop(body, carried="string[1]", inputs="first", outputs="y", more=""):
    """The body takes `s`, and gives `t`. `number` is the text of the trip's index."""
    return f"""{outputs} = Loop (n, "", {inputs}) <body = g (int64 i, bool c, {carried} s)
        => (bool d, {carried} t {more}) {{
        d = Identity (c)  number = Cast <to = 8> (i)  {body} }}>"""


@pytest.mark.parametrize(
    ("body", "trips", "expected"),
    [
        (loop("t = StringConcat (s, word)"), 3000, [texts("<" + "ab" * 3000)]),
        (
            loop(
                "l = StringConcat (s, pad)  t = StringConcat (word, number)  u = Equal (l, t)",
                outputs="y, z",
                more=", bool[1] u",
            ),
            20000,
            [texts("ab19999")],
        ),
        (
            loop(
                """t = Loop (three, "", word) <body = h (int64 j, bool e, string[1] a)
                => (bool f, string[1] b) { f = Identity (e)  b = StringConcat (a, number) }>"""
            ),
            20000,
            [texts("ab" + "19999" * 3)],
        ),
        (
            "all = SequenceConstruct (first)"
            + loop(
                """new = StringConcat (word, number)  longer = SequenceInsert (s, new, one)
                it = SequenceAt (longer, one)
                kept = SequenceAt (s, zero)  t = SequenceConstruct (kept, it)""",
                "seq(string[1])",
                "all",
                "end",
            )
            + "y = ConcatFromSequence <axis = 0> (end)",
            20000,
            [texts("<", "ab19999")],
        ),
    ],
    ids=["growing", "dropped", "nested", "in a sequence"],
)
def test_a_loop_frees_the_strings_of_its_earlier_trips(shop, body, trips, expected):
    feeds = {"n": np.array(trips), "first": texts("<"), "word": texts("ab"), "pad": texts("." * 99)}
    numbers = {"zero": np.array(0), "one": np.array(1), "three": np.array(3)}
    session = shop.session(graph(body, feeds, **numbers), threads=1, memory_budget=400_000)
    for _ in range(2):
        assert_same(session.run(None, feeds), expected)


def test_what_a_loop_collects_outlives_its_trip(shop):
    body = "all = SequenceEmpty <dtype = 8> ()" + loop(
        "u = StringConcat (word, number)  v = StringConcat (u, u)  t = SequenceInsert (s, v)",
        "seq(string[1])",
        "all",
        "end, y",
        ", string[1] u",
    )
    feeds = {"n": np.array(3000), "word": texts("ab")}
    model = graph(f"{body}  z = ConcatFromSequence <axis = 0> (end)", feeds, outputs="y z")
    words = texts(*(f"ab{i}" for i in range(3000)))
    shop.check(model, feeds, expected=[words[:, None], words * 2])


def test_a_string_keeps_its_number_when_another_of_its_hash_is_dead(shop):
    """The first trip makes both and carries the second, which the last makes again."""
    body = loop(
        """is_first = Equal (i, zero)  is_last = Equal (i, last)  is_end = Or (is_first, is_last)
        rests = Where (is_first, tails, second_tail)  ends = Where (is_end, rests, number)
        both = StringConcat (heads, ends)  second = Gather (both, one)
        t = Where (is_first, second, s)  u = Equal (s, second)""",
        outputs="kept, y",
        more=", bool[1] u",
    )
    feeds = {"n": np.array(2000), "first": texts(""), "heads": texts("8yn0iYCKYH", "GReLUrM4wM")}
    feeds |= {"tails": texts("lIj4-BwPqk", "qfg9yzV3KQ"), "second_tail": texts("qfg9yzV3KQ")}
    model = graph(body, feeds, zero=np.array(0), last=np.array(1999), one=ints(1))
    shop.check(model, feeds, expected=[np.arange(2000)[:, None] == 1999])
