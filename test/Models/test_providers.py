"""The registry of execution providers, and the files that extend it."""

import json

import pytest

from harness import graph, noise

pytestmark = pytest.mark.one_quick_case

X = {"x": noise(2, 8)}
MODEL = graph("s = Add (x, x)  n = LayerNormalization (s, g)  y = Gelu (n)", X, g=noise(8))


def test_the_registry_is_listed_and_queried(shop):
    assert shop.cli("eps").splitlines()[0].split() == ["name", "cpu", "cuda", "portable"]
    records = json.loads(shop.cli("eps", "--json"))
    assert records[1] == json.loads(shop.cli("eps", "cuda", "--json"))
    assert {key for key, value in records[2].items() if value} == {"name", "backend"}


def test_a_file_gives_a_base_and_its_differences(shop):
    flag = shop.provider(normalization=False, options={"board": "b2"})
    cpu, mine = (json.loads(shop.cli("eps", name, flag, "--json")) for name in ("cpu", "mine"))
    assert mine == cpu | {"name": "mine", "normalization": False, "options": {"board": "b2"}}
    assert "normalize.rows" not in shop.strategies(shop.compile(MODEL, flag), X)
    assert "normalize.rows" in shop.strategies(shop.compile(MODEL, flag, "--ep=cpu"), X)


def test_what_eps_prints_is_a_file_also_as_windows_saves_it(shop):
    text = shop.cli("eps", "cuda", "--json").replace('"name": "cuda"', '"name": "copy"')
    (shop.folder / "ep.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert shop.cli("eps", "copy", "--ep-file=ep.json", "--json") == text


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        ("{", 1, "it is not JSON"),
        ([], 1, "must be an object with a 'name'"),
        ({"name": "cpu"}, 1, "already an EP 'cpu'"),
        ({"name": "a", "base": "tpu"}, 1, "no EP 'tpu'; there are: cpu, cuda, portable"),
        ({"name": "a", "atention_types": []}, 1, "no field 'atention_types'"),
        ({"name": "a", "activations": "yes"}, 1, "'activations' must be true or false"),
        ({"name": "a", "attention_types": ["f32"]}, 1, "no float type 'f32'"),
        ({"name": "a", "backend": "fpga"}, 1, "no back end 'fpga'"),
        ({"name": "a", "accuracy_level": 9}, 1, "from 0 to 4"),
        ({"name": "a", "base": "cpu", "attention_types": []}, 1, "which attention_types has not"),
        ({"name": "a", "skip_normalization": True}, 1, "skip_normalization needs normalization"),
        ({"name": "a", "graph_capture": True}, 1, "needs the cuda back end"),
        ({"name": "a", "version": 2}, 3, "its version is 2"),
    ],
)
def test_a_bad_file_is_refused_before_the_model_is_read(shop, content, status, cause):
    (shop.folder / "ep.json").write_text(
        content if isinstance(content, str) else json.dumps(content)
    )
    message = shop.cli("compile", "missing.onnx", "-o", "m.so", "--ep-file=ep.json", status=status)
    assert "the EP file 'ep.json'" in message
    assert cause in message


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--ep=tpu", "no EP 'tpu'; there are: cpu, cuda, portable"),
        ("--disable=atention", "no rule or strategy 'atention'; there are: identities,"),
        ("--role=oracle", "not one of: decoder, encoder, vision, embedding"),
        ("--stop-after=lunch", "no pass 'lunch'"),
    ],
)
def test_an_unknown_name_gets_the_known_ones(shop, flag, cause):
    assert cause in shop.cli("compile", "missing.onnx", "-o", "m.so", flag, status=2)


def test_every_listed_field_can_be_set(shop):
    record = json.loads(shop.cli("eps", "cuda", "--json"))
    flags = {key: True for key, value in record.items() if isinstance(value, bool)}
    shop.cli("eps", shop.provider("cuda", **flags))


def test_the_fields_that_only_stored_files_have_change_nothing(shop):
    keys = ["rotary_in_attention", "cache_in_attention", "mixture_of_experts", "shared_kv_buffer"]
    assert not any(key in shop.cli("eps") for key in keys)
    flag = shop.provider(**dict.fromkeys(keys, True))
    assert shop.trace(MODEL, flag) == shop.trace(MODEL)


def test_a_strategy_can_be_disabled(shop):
    assert set(shop.strategies(shop.compile(MODEL, "--disable=normalize.rows"), X)) == {"loops"}
