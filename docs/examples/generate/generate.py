"""Answers a question with a compiled language model, whose cache is in its context.

python generate.py model.so "What is a compiler?" [HuggingFaceTB/SmolLM2-135M-Instruct]
"""

import sys

import tokenizers

import onnxc

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
"""How SmolLM2 and Qwen mark the turns of a chat."""


def main(artifact: str, question: str, name: str = DEFAULT) -> None:
    tokenizer = tokenizers.Tokenizer.from_pretrained(name)
    text = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
    onnxc.Session(artifact).generate(
        tokenizer.encode(CHAT.format(question)).ids,
        stop_tokens=[tokenizer.token_to_id("<|im_end|>")],
        on_token=lambda token: print(text.step(tokenizer, token) or "", end="", flush=True),
    )
    print()


if __name__ == "__main__":
    main(*sys.argv[1:])
