"""The requests of `Session.generate`, and their form in the C interface."""

import ctypes
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from onnxc import _abi
from onnxc._errors import InvalidError
from onnxc._values import Array, address

Finish = Literal["stop_token", "max_tokens", "state_full", "callback"]
_FINISHES: tuple[Finish | None, ...] = (None, "stop_token", "max_tokens", "state_full", "callback")


@dataclass
class Request:
    """What to generate for one sequence, and afterwards the result.

    Args:
        prompt: At least one token id. They follow the tokens that the sequence has.
        max_tokens: The most to generate; by default, until the state is full.
        stop_tokens: It ends after one of these, which counts as generated.
        temperature: Zero takes the likeliest token. Any other divides the logits, and draws one.
        top_k: Draws only from so many of the likeliest tokens.
        top_p: Draws only from the fewest of those whose probabilities add up to this.
        seed: With equal seeds, a sequence draws equal tokens. By default each call differs.
        on_token: Gets each token as it is chosen, and ends the request if it returns True.
        inputs: The model's other inputs, such as an encoder's output, with a batch of one.
        sequence: Which sequence it continues; by default, its position among the requests.
    """

    prompt: Iterable[int]
    max_tokens: int | None = None
    _: KW_ONLY
    stop_tokens: Iterable[int] = ()
    temperature: float = 0
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    on_token: Callable[[int], object] | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict)
    sequence: int | None = None
    tokens: list[int] = field(default_factory=list, init=False)
    """The tokens so far, also if the call has failed."""
    finish: Finish | None = field(default=None, init=False)
    """Why it has ended."""


def _token_ids(name: str, tokens: Iterable[int]) -> Array:
    try:
        return np.array(list(map(operator.index, tokens)), np.int64)
    except (TypeError, OverflowError):
        raise InvalidError(f"{name} must be a flat list of token ids") from None


def checked(name: str, value: int | None, limit: int = 2**31) -> int:
    """ctypes would wrap a number that is out of range. None is zero."""
    if value is not None and not 0 <= value < limit:
        raise InvalidError(f"{name} cannot be {value}")
    return value or 0


class Call:
    """An array of `onnxc_request`, with all that it points to."""

    def __init__(
        self,
        requests: Sequence[Request],
        encode_inputs: Callable[[Mapping[str, Any], list[object]], Any],
        cancel: Callable[[], None],
    ) -> None:
        self._requests, self._cancel = requests, cancel
        self._alive: list[object] = []
        self.error: BaseException | None = None
        self.array = (_abi.Request * len(requests))()
        for position, request in enumerate(requests):
            self.array[position] = self._encode(request, position)
            self.array[position].inputs = encode_inputs(request.inputs, self._alive)

    def collect(self) -> None:
        for request, done in zip(self._requests, self.array, strict=True):
            request.finish = _FINISHES[done.finish]

    def _encode(self, request: Request, position: int) -> _abi.Request:
        request.tokens, request.finish = [], None
        prompt = _token_ids("a prompt", request.prompt)
        stops = _token_ids("stop_tokens", request.stop_tokens)
        callback = _abi.TokenCallback(lambda _, token: self._receive(request, token))
        self._alive += prompt, stops, callback
        most, seed = request.max_tokens, request.seed
        return _abi.Request(
            struct_size=ctypes.sizeof(_abi.Request),
            prompt=address(prompt),
            prompt_length=len(prompt),
            max_tokens=-1 if most is None else checked("max_tokens", most, 2**63),
            stop_tokens=address(stops),
            stop_count=len(stops),
            on_token=callback,
            seed=0 if seed is None else checked("seed", seed, 2**64) or _abi.SEED_ZERO,
            temperature=request.temperature,
            top_p=request.top_p or 0,
            top_k=checked("top_k", request.top_k),
            sequence=position
            if request.sequence is None
            else checked("sequence", request.sequence),
        )

    def _receive(self, request: Request, token: int) -> bool:
        """An exception cannot pass through the runtime, so it cancels the call."""
        try:
            request.tokens.append(token)
            return request.on_token is not None and request.on_token(token) is True
        except BaseException as error:
            self.error = self.error or error
            self._cancel()
            return True
