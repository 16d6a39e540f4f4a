"""Small decoders with a KV cache, in the three ways that files spell one."""

import numpy as np

from harness import graph, ints, noise

HEADS, KV_HEADS, SIZE, WORDS = 4, 2, 16, 50
WIDTH = HEADS * SIZE

ATTENTION = {
    # ONNX Runtime GenAI's builder.
    "grouped": """
        count = ReduceSum <keepdims = 0> (attention_mask, one)  last = Sub (count, one)
        lasts = Cast <to = 6> (last)  shape = Shape (attention_mask)  length = Gather (shape, at)
        total = Cast <to = 6> (length)
        a, "present.key", "present.value" = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
            (q, k, v, "past.key", "past.value", lasts, total, cos, sin)""",
    "standard": """
        a, "present.key", "present.value" = Attention
            <q_num_heads = 4, kv_num_heads = 2, is_causal = 1>
            (q, k, v, "", "past.key", "past.value")""",
    "exported": """
        q4 = Reshape (q, split)  qt = Transpose <perm = [0, 2, 1, 3]> (q4)
        k4 = Reshape (k, split)  kt = Transpose <perm = [0, 2, 1, 3]> (k4)
        v4 = Reshape (v, split)  vt = Transpose <perm = [0, 2, 1, 3]> (v4)
        "present.key" = Concat <axis = 2> ("past.key", kt)
        "present.value" = Concat <axis = 2> ("past.value", vt)
        ks = Concat <axis = 1> ("present.key", "present.key")
        vs = Concat <axis = 1> ("present.value", "present.value")
        kk = Transpose <perm = [0, 1, 3, 2]> (ks)  s = MatMul (qt, kk)  p = Softmax (s)
        m = MatMul (p, vs)  mt = Transpose <perm = [0, 2, 1, 3]> (m)  a = Reshape (mt, join)""",
}


def step(past, length, batch=1):
    """The inputs but for the cache."""
    ids = np.random.default_rng([past, length]).integers(0, WORDS, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones((batch, past + length), np.int64)}


def empty_cache(batch=1, dtype=np.float32):
    return {
        f"past.{kind}": np.zeros((batch, KV_HEADS, 0, SIZE), dtype) for kind in ("key", "value")
    }


def decoder(spelling, dtype=np.float32):
    body = f"""
        x = Gather (table, input_ids)  q = MatMul (x, wq)  k = MatMul (x, wk)  v = MatMul (x, wv)
        {ATTENTION[spelling]}
        h = Add (x, a)  n = RMSNormalization (h, gain)  logits = MatMul (n, head)"""
    angles = np.arange(200)[:, None] * 0.7 ** np.arange(SIZE // 2)
    weights = {
        "table": noise(WORDS, WIDTH),
        "wq": noise(WIDTH, WIDTH) / 16,
        "wk": noise(WIDTH, KV_HEADS * SIZE) / 16,
        "wv": noise(WIDTH, KV_HEADS * SIZE, seed=1) / 8,
        "gain": noise(WIDTH),
        "head": noise(WIDTH, WORDS),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }
    cache = empty_cache(dtype=dtype)
    return graph(
        body,
        step(0, 1) | cache,
        opset=23,
        outputs="logits present.key present.value",
        free={"input_ids": "batch seq", "attention_mask": "batch total"}
        | dict.fromkeys(cache, "batch . past"),
        **{name: value.astype(dtype) for name, value in weights.items()},
        one=ints(1),
        at=np.int64(1),
        split=ints(0, 0, -1, SIZE),
        join=ints(0, 0, WIDTH),
    )
