"""Answers a question with a compiled language model, whose cache is in its context.

python generate.py model.so "What is a compiler?" [HuggingFaceTB/SmolLM2-135M-Instruct]
"""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import transformers

import onnxc

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PIECE = 128
"""The most tokens in one run: the bound that the model's `seq` was compiled with."""


def predict(session: onnxc.Session, tokens: Sequence[int]) -> int:
    """Adds tokens to the cache, and returns the likeliest one to follow."""
    start = session.state_length
    end = start + len(tokens)
    feeds = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end, dtype=np.int64)[None],
    }
    [logits] = session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})
    return int(logits[0, -1].argmax())


def generate(session: onnxc.Session, prompt: Sequence[int]) -> Iterator[int]:
    for start in range(0, len(prompt), PIECE):
        token = predict(session, prompt[start : start + PIECE])
    while True:
        yield token
        token = predict(session, [token])


def main(artifact: str, question: str, name: str = DEFAULT) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    chat = [{"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    printer = transformers.TextStreamer(tokenizer)
    try:
        for token in generate(onnxc.Session(artifact), tokenizer.encode(text)):
            if token == tokenizer.eos_token_id:
                break
            printer.put(np.array([token]))
    except onnxc.StateFullError as error:
        print(f"\n({error})", file=sys.stderr)
    printer.end()


if __name__ == "__main__":
    main(*sys.argv[1:])
