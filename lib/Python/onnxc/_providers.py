"""ONNX Runtime's lists of providers. Both names here stand for code that onnxc has compiled."""

import warnings
from collections.abc import Mapping, Sequence

from onnxc.capi import onnxruntime_pybind11_state as errors

OWN, CPU = "OnnxcExecutionProvider", "CPUExecutionProvider"
FLAGS = {"memory_budget": "--memory-budget", "precision": "--precision"}

Options = Mapping[str, object]
Providers = Sequence[str | tuple[str, Options]]


def get_available_providers() -> list[str]:
    return [OWN, CPU]


def get_all_providers() -> list[str]:
    return [OWN, CPU]


def get_device() -> str:
    return "CPU"


def choose(
    providers: Providers | None, options: Sequence[Options] | None
) -> dict[str, dict[str, str]]:
    """The options of each available provider, in order. As in ONNX Runtime, the CPU's is last."""
    if isinstance(providers, str):
        raise errors.InvalidArgument(f"providers must be a list, as in ['{providers}']")
    pairs = [(each, {}) if isinstance(each, str) else each for each in providers or ()]
    if pairs and options is not None:
        if len(options) != len(pairs):
            raise errors.InvalidArgument("providers and provider_options differ in length")
        pairs = [(name, {**own, **more}) for (name, own), more in zip(pairs, options, strict=True)]
    chosen: dict[str, dict[str, str]] = {}
    for name, own in [*pairs, (CPU, {})]:
        if name in get_available_providers():
            chosen.setdefault(name, {key: str(value) for key, value in own.items()})
        else:
            warnings.warn(f"onnxc has no {name}, and runs the model on the CPU", stacklevel=4)
    if unknown := sorted(chosen.get(OWN, {}).keys() - FLAGS.keys()):
        known = ", ".join(FLAGS)
        raise errors.InvalidArgument(f"{OWN} has no option '{unknown[0]}'; it has: {known}")
    return chosen


def flags_of(chosen: Mapping[str, Mapping[str, str]]) -> list[str]:
    """For `onnxc compile`. Where two providers set an option, the first wins."""
    own = {key: value for options in reversed([*chosen.values()]) for key, value in options.items()}
    return [f"{flag}={own[key]}" for key, flag in FLAGS.items() if key in own]
