"""Small models with each kind of state, and ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnxruntime

from decoders import KV_HEADS, SIZE, WORDS, decoder
from harness import graph, ints, noise

WINDOW = 6
CHANNELS = KV_HEADS * SIZE


def _weights(**shapes):
    return {
        name: noise(*shape, seed=seed) / np.float32(np.sqrt(shape[0]))
        for seed, (name, shape) in enumerate(shapes.items())
    }


def _heads(name, source):
    return (
        f"{name}4 = Reshape ({source}, split)  {name} = Transpose <perm = [0, 2, 1, 3]> ({name}4)"
    )


def _attend(name, query, key, value, bias=""):
    biased = f"{name}b = Add ({name}s, {bias})" if bias else f"{name}b = Identity ({name}s)"
    return f"""{name}k = Transpose <perm = [0, 1, 3, 2]> ({key})
        {name}s = MatMul ({query}, {name}k)  {biased}
        {name}p = Softmax ({name}b)  {name}m = MatMul ({name}p, {value})
        {name}t = Transpose <perm = [0, 2, 1, 3]> ({name}m)  {name} = Reshape ({name}t, join)"""


def _causal_bias(p, key, window=None):
    """As Hugging Face's models compute it, from the number of keys and of new tokens."""
    recent = f"{p}edge = Sub ({p}q, window)  {p}near = Greater ({p}all, {p}edge)"
    return f"""{p}ks = Shape <start = 2, end = 3> ({key})  {p}total = Squeeze ({p}ks)
        {p}ts = Shape <start = 1> (input_ids)  {p}new = Squeeze ({p}ts)
        {p}old = Sub ({p}total, {p}new)  {p}all = Range (zero, {p}total, unit)
        {p}at = Range ({p}old, {p}total, unit)  {p}q = Unsqueeze ({p}at, one)
        {p}before = LessOrEqual ({p}all, {p}q)
        {recent if window else f"{p}near = Identity ({p}before)"}
        {p}keep = And ({p}before, {p}near)  {p}bias = Where ({p}keep, nothing, least)"""


CONSTANTS = {
    "split": ints(0, 0, KV_HEADS, SIZE),
    "join": ints(0, 0, CHANNELS),
    "zero": np.int64(0),
    "unit": np.int64(1),
    "one": ints(1),
    "nothing": np.float32(0),
    "least": np.finfo(np.float32).min,
}
SQUARE = CHANNELS, CHANNELS
EMPTY = np.zeros((1, KV_HEADS, 0, SIZE), np.float32)


def exported(window=None, trims=False):
    """Like Optimum's decoders: positions are an input, and the mask is arithmetic."""
    keeps = "Slice ({0}, back, far, two)" if trims else "Identity ({0})"
    body = f"""
        e = Gather (table, input_ids)  where = Gather (places, position_ids)  x = Add (e, where)
        q0 = MatMul (x, wq)  k0 = MatMul (x, wk)  v0 = MatMul (x, wv)
        {_heads("q", "q0")}  {_heads("k", "k0")}  {_heads("v", "v0")}
        ks = Concat <axis = 2> ("past.key", k)  vs = Concat <axis = 2> ("past.value", v)
        "present.key" = {keeps.format("ks")}  "present.value" = {keeps.format("vs")}
        {_causal_bias("c", "ks", window)}  {_attend("a", "q", "ks", "vs", "cbias")}
        h = Add (x, a)  logits = MatMul (h, head)"""
    ids = np.zeros((1, 1), np.int64)
    return graph(
        body,
        {"input_ids": ids, "position_ids": ids, "past.key": EMPTY, "past.value": EMPTY},
        outputs="logits present.key present.value",
        free={"input_ids": "batch seq", "position_ids": "batch seq"}
        | dict.fromkeys(["past.key", "past.value"], "batch . past"),
        table=noise(WORDS, CHANNELS),
        places=noise(512, CHANNELS),
        **_weights(wq=SQUARE, wk=SQUARE, wv=SQUARE, head=(CHANNELS, WORDS)),
        **CONSTANTS,
        window=np.int64(window or 0),
        back=ints(1 - (window or 0)),
        far=ints(2**62),
        two=ints(2),
    )


def grouped_with_window():
    model = decoder("grouped")
    [attention] = (node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    attention.attribute.append(onnx.helper.make_attribute("local_window_size", WINDOW))
    return model


def hybrid():
    """A short convolution and linear attention, and then attention with a cache."""
    body = f"""
        x = Gather (table, input_ids)  xt = Transpose <perm = [0, 2, 1]> (x)
        ct, "present.conv" = com.microsoft.CausalConvWithState <activation = "silu">
            (xt, taps, "", "past.conv")
        c = Transpose <perm = [0, 2, 1]> (ct)
        lq = MatMul (c, wq)  lk0 = MatMul (c, wk)  lk = Tanh (lk0)  lv = MatMul (c, wv)
        g0 = MatMul (c, wg)  g1 = Softplus (g0)  decay = Neg (g1)
        l, "present.linear" = com.microsoft.LinearAttention
            <q_num_heads = 2, kv_num_heads = 2, update_rule = "gated">
            (lq, lk, lv, "past.linear", decay)
        y = Add (x, l)  q0 = MatMul (y, wq)  k0 = MatMul (y, wk)  v0 = MatMul (y, wv)
        {_heads("q", "q0")}  {_heads("k", "k0")}  {_heads("v", "v0")}
        "present.key" = Concat <axis = 2> ("past.key", k)
        "present.value" = Concat <axis = 2> ("past.value", v)
        {_causal_bias("m", '"present.key"')}
        {_attend("a", "q", '"present.key"', '"present.value"', "mbias")}
        h = Add (y, a)  logits = MatMul (h, head)"""
    state = {
        "past.conv": np.zeros((1, CHANNELS, 3), np.float32),
        "past.linear": np.zeros((1, KV_HEADS, SIZE, SIZE), np.float32),
        "past.key": EMPTY,
        "past.value": EMPTY,
    }
    return graph(
        body,
        {"input_ids": np.zeros((1, 1), np.int64)} | state,
        outputs="logits present.conv present.linear present.key present.value",
        free={"input_ids": "batch seq", "past.conv": "batch", "past.linear": "batch"}
        | dict.fromkeys(["past.key", "past.value"], "batch . past"),
        table=noise(WORDS, CHANNELS),
        taps=noise(CHANNELS, 1, 4) / 2,
        **_weights(wq=SQUARE, wk=SQUARE, wv=SQUARE, wg=(CHANNELS, 2), head=(CHANNELS, WORDS)),
        **CONSTANTS,
    )


def encoder_decoder(is_later_causal=True):
    """Merged as Optimum does it: the later branch gives an empty constant for a cross cache."""
    cross = [f"past_key_values.0.encoder.{kind}" for kind in ("key", "value")]
    own = [name.replace("encoder", "decoder") for name in cross]

    def branch(p, has_past):
        if has_past:
            caches = f"""{p}ks = Concat <axis = 2> ("{own[0]}", {p}k)
                {p}vs = Concat <axis = 2> ("{own[1]}", {p}v)
                {p}ck = Constant <value = float[0, 2, 1, 16] {{}}> ()
                {p}cv = Constant <value = float[0, 2, 1, 16] {{}}> ()"""
        else:
            caches = f"""{p}ks = Identity ({p}k)  {p}vs = Identity ({p}v)
                {p}ck0 = MatMul (encoder_hidden_states, wk)  {_heads(f"{p}ck", f"{p}ck0")}
                {p}cv0 = MatMul (encoder_hidden_states, wv)  {_heads(f"{p}cv", f"{p}cv0")}"""
        encoded = [f'"{name}"' for name in cross] if has_past else [f"{p}ck", f"{p}cv"]
        bias = f"{p}bias" if is_later_causal or not has_past else ""
        return f"""{p} () => ({p}logits, {p}ks, {p}vs, {p}ck, {p}cv) {{
            {p}x = Gather (table, input_ids)
            {p}q0 = MatMul ({p}x, wq)  {p}k0 = MatMul ({p}x, wk)  {p}v0 = MatMul ({p}x, wv)
            {_heads(f"{p}h", f"{p}q0")}  {_heads(f"{p}k", f"{p}k0")}  {_heads(f"{p}v", f"{p}v0")}
            {caches}  {_causal_bias(f"{p}_", f"{p}ks")}  {p}bias = Identity ({p}_bias)
            {_attend(f"{p}a", f"{p}h", f"{p}ks", f"{p}vs", bias)}
            {_attend(f"{p}e", f"{p}h", *encoded)}
            {p}sum = Sum ({p}x, {p}a, {p}e)  {p}logits = MatMul ({p}sum, head) }}"""

    outputs = ["logits", *(name.replace("past_key_values", "present") for name in own + cross)]
    body = f"""{", ".join(f'"{name}"' for name in outputs)} = If (use_cache_branch)
        <then_branch = {branch("t", True)}, else_branch = {branch("f", False)}>"""
    feeds = {
        "input_ids": np.zeros((1, 1), np.int64),
        "encoder_hidden_states": noise(1, 1, CHANNELS),
    }
    return graph(
        body,
        feeds | dict.fromkeys(own + cross, EMPTY) | {"use_cache_branch": np.array([True])},
        outputs=" ".join(outputs),
        free={"input_ids": "batch seq", "encoder_hidden_states": "batch source"}
        | dict.fromkeys(own, "batch . past")
        | dict.fromkeys(cross, "batch . source_out"),
        table=noise(WORDS, CHANNELS),
        **_weights(wq=SQUARE, wk=SQUARE, wv=SQUARE, head=(CHANNELS, WORDS)),
        **CONSTANTS,
    )


MODELS = {
    "exported": exported,
    "grouped": lambda: decoder("grouped"),
    "window": lambda: exported(WINDOW),
    "trimmed": lambda: exported(WINDOW, trims=True),
    "grouped_window": grouped_with_window,
    "hybrid": hybrid,
    "encoder_decoder": encoder_decoder,
}


class Oracle:
    """ONNX Runtime with no state: it gets a whole sequence each time, and an empty past."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.names = [port.name for port in self.session.get_inputs()]

    def logits(self, tokens, encoded=None):
        """For each of the tokens."""
        feeds = {
            "input_ids": np.array([tokens], np.int64),
            "position_ids": np.arange(len(tokens))[None],
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "encoder_hidden_states": encoded,
            "use_cache_branch": np.array([False]),
        }
        for port in self.session.get_inputs():
            sizes = [size if isinstance(size, int) else 0 for size in port.shape[1:]]
            feeds.setdefault(port.name, np.zeros([1, *sizes], np.float32))
        return self.session.run(["logits"], {name: feeds[name] for name in self.names})[0][0]

    def greedy(self, prompt, count, encoded=None):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens, encoded)[-1].argmax()))
        return tokens[len(prompt) :]


def tokens_of(count, seed=0):
    return np.random.default_rng([seed, count]).integers(0, WORDS, count).tolist()
