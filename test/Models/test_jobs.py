"""What a compile generates depends on the kernels of a model, and on nothing else."""

import re

import pytest

from decoders import decoder
from harness import graph, noise


@pytest.mark.quick
@pytest.mark.parametrize(
    ("output", "flags"),
    [("m.so", []), ("m.a", ["--cpu=x86-64-v2,x86-64-v3"]), ("m.o", ["--weights=external"])],
)
def test_the_bytes_do_not_depend_on_the_number_of_jobs(shop, output, flags):
    model = shop.save(decoder("grouped"))

    def files(jobs):
        shop.cli("compile", model, "-o", output, f"--jobs={jobs}", *flags)
        return {path.name: path.read_bytes() for path in shop.folder.glob("m.*")}

    alone = files(1)
    assert output in alone
    assert files(2) == alone
    assert files(7) == alone


def test_repeating_a_layer_adds_steps_and_no_code(shop):
    def functions(layers):
        body = " ".join(
            f"p{i} = MatMul (x{i}, w)  x{i + 1} = Softmax (p{i})" for i in range(layers)
        )
        model = graph(body, {"x0": noise(4, 64)}, outputs=f"x{layers}", w=noise(64, 64))
        shop.cli("compile", shop.save(model), "-o", "m.ll", "--emit=llvm")
        text = (shop.folder / "m.ll").read_text()
        return [body.count("\n") for body in re.findall(r"(?ms)^define.*?^}", text)]

    assert functions(40) == functions(4) != []
