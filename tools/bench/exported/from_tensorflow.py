"""Builds models of Keras and functions of TensorFlow, and exports them with tf2onnx."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers

from exported.store import (
    Export,
    Feeds,
    Input,
    draw_feeds,
    export_missing,
    floats,
    fractions,
    indices,
)

OPSETS = [15, 13, 18]
"""The models take these in turn. The first is the default of tf2onnx."""

MODELS: dict[str, Export] = {}
Build = Callable[[], Callable[..., Any]]


def export(build: Build, inputs: dict[str, Input], opset: int, path: Path) -> list[Feeds]:
    keras.utils.set_random_seed(0)
    feeds = draw_feeds(inputs)
    function = build()
    if isinstance(function, keras.Model):
        function(*feeds[0].values())
        # The zeros and ones of a fresh network would hide an operand that was dropped.
        for weight in function.weights:
            if len(weight.shape) == 1 and weight.dtype == "float32":
                weight.assign(weight.numpy() + np.random.uniform(-0.2, 0.2, weight.shape))
    signature = [
        tf.TensorSpec(
            [None if isinstance(dim, str) else dim for dim in one.shape], feeds[0][name].dtype, name
        )
        for name, one in inputs.items()
    ]
    traced = tf.function(lambda *values: function(*values))
    tf2onnx.convert.from_function(traced, signature, opset=opset, output_path=str(path))
    return feeds


def add(name: str, build: Build, inputs: dict[str, Input]) -> None:
    opset = OPSETS[len(MODELS) % len(OPSETS)]
    MODELS[f"tf2onnx-{name.replace('_', '-')}"] = partial(export, build, inputs, opset)


def stack(x: Input) -> Callable[[Callable[[], list[Any]]], None]:
    """Declares a model by a function that lists its layers."""
    return lambda make: add(make.__name__, lambda: keras.Sequential(make()), {"x": x})


def network(x: Input) -> Callable[[Callable[[Any], Any]], None]:
    """Declares a model by a function that applies its layers."""

    def build(apply: Callable[[Any], Any]) -> Any:
        shape = [None if isinstance(dim, str) else dim for dim in x.shape[1:]]
        start = keras.Input(shape, dtype=draw_feeds({"x": x})[0]["x"].dtype.name)
        return keras.Model(start, apply(start))

    return lambda apply: add(apply.__name__, partial(build, apply), {"x": x})


def function(**inputs: Input) -> Callable[[Callable[..., Any]], None]:
    """Declares a model by a function of tensors."""
    return lambda apply: add(apply.__name__, lambda: apply, inputs)


def weights(*shape: int) -> Any:
    return tf.constant(np.random.normal(0, 0.4, shape), tf.float32)


IMAGE = floats("batch", 16, 16, 3)
ANY_IMAGE = floats("batch", "height", "width", 3)
SERIES = floats("batch", "steps", 6)
TOKENS = indices(20, "batch", "steps", dtype=np.int32)


@stack(floats("batch", 10))
def mlp() -> list[Any]:
    hidden = [layers.Dense(12, name) for name in ("relu", "selu", "softplus", "softsign", "mish")]
    return [layers.BatchNormalization(), *hidden, layers.Dropout(0.2), layers.Dense(4, "softmax")]


@stack(IMAGE)
def lenet() -> list[Any]:
    return [
        layers.Rescaling(0.5, 0.1),
        layers.Conv2D(4, 3, activation="tanh"),
        layers.AveragePooling2D(2),
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPooling2D(padding="same"),
        layers.Flatten(),
        layers.Dense(5),
    ]


@stack(ANY_IMAGE)
def mobilenet() -> list[Any]:
    return [
        layers.Conv2D(8, 3, 2, "same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(6),
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.DepthwiseConv2D(3, 2, depth_multiplier=2, activation="hard_silu"),
        layers.SeparableConv2D(8, 3, padding="same"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, "sigmoid"),
    ]


@network(IMAGE)
def squeeze_excite(x: Any) -> Any:
    x = layers.Conv2D(8, 3, padding="same", activation="swish")(x)
    gate = layers.Dense(4, "relu")(layers.GlobalAveragePooling2D()(x))
    gate = layers.Reshape((1, 1, 8))(layers.Dense(8, "hard_sigmoid")(gate))
    return layers.GlobalMaxPooling2D()(x + layers.Conv2D(8, 1)(x * gate))


@network(ANY_IMAGE)
def unet(x: Any) -> Any:
    skip = layers.Conv2D(4, 3, padding="same", activation="elu")(x)
    low = layers.Conv2D(8, 3, padding="same")(layers.MaxPooling2D()(skip))
    ups = [layers.Conv2DTranspose(4, 3, 2, "same")(low), layers.UpSampling2D()(low)]
    return layers.Conv2D(2, 1, activation="softmax")(layers.Concatenate()([skip, *ups]))


@network(ANY_IMAGE)
def atrous_pyramid(x: Any) -> Any:
    x = layers.Conv2D(4, 3, 2, "same")(x)
    rates = [layers.Conv2D(4, 3, padding="same", dilation_rate=rate)(x) for rate in (1, 2, 3)]
    return layers.UpSampling2D(interpolation="bilinear")(layers.Maximum()(rates))


@stack(floats("batch", 8))
def generator() -> list[Any]:
    return [
        layers.Dense(72),
        layers.Reshape((3, 3, 8)),
        layers.Conv2DTranspose(8, 4, 2, "same"),
        layers.GroupNormalization(2),
        layers.LeakyReLU(),
        layers.Conv2DTranspose(3, 3, 2, activation="tanh"),
        layers.Cropping2D(1),
    ]


@stack(floats("batch", 6, 8, 8, 2))
def volume() -> list[Any]:
    return [
        layers.Conv3D(4, 3, padding="same"),
        layers.PReLU(shared_axes=[1, 2, 3]),
        layers.MaxPooling3D(),
        layers.Conv3DTranspose(2, 2, 2),
        layers.AveragePooling3D(3, 2, "same"),
    ]


@network(SERIES)
def wavenet(x: Any) -> Any:
    for rate in 1, 2:
        conv = partial(layers.Conv1D, 6, 2, padding="causal", dilation_rate=rate)
        x = x + conv(activation="tanh")(x) * conv(activation="sigmoid")(x)
    return x


@stack(TOKENS)
def text_cnn() -> list[Any]:
    convolution = layers.Conv1D(8, 3, activation="relu")
    return [layers.Embedding(20, 8), convolution, layers.GlobalMaxPooling1D(), layers.Dense(2)]


@stack(SERIES)
def lstm() -> list[Any]:
    return [layers.LSTM(8, return_sequences=True), layers.TimeDistributed(layers.Dense(3))]


@stack(floats("batch", 5, 6))
def gru_autoencoder() -> list[Any]:
    return [layers.GRU(8), layers.RepeatVector(5), layers.SimpleRNN(6, return_sequences=True)]


@stack(TOKENS)
def masked_bilstm() -> list[Any]:
    recurrent = layers.Bidirectional(layers.LSTM(6))
    return [layers.Embedding(20, 8, mask_zero=True), recurrent, layers.Dense(1, "sigmoid")]


@stack(floats("batch", 3, 6, 6, 2))
def conv_lstm() -> list[Any]:
    return [layers.ConvLSTM2D(3, 3, padding="same")]


@network(TOKENS)
def transformer(x: Any) -> Any:
    x = layers.Embedding(20, 16)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    hidden = layers.Dense(32, partial(keras.activations.gelu, approximate=True))(x)
    return layers.Dense(20)(layers.LayerNormalization()(x + layers.Dense(16)(hidden)))


@network(SERIES)
def additive_attention(x: Any) -> Any:
    query = layers.Dense(6)(x)
    both = [layers.AdditiveAttention()([query, x]), layers.Attention()([query, x])]
    return layers.GlobalAveragePooling1D()(layers.Average()(both))


@network(IMAGE)
def mixer(x: Any) -> Any:
    x = layers.Reshape((16, 8))(layers.Conv2D(8, 4, 4)(x))
    mixed = layers.Dense(16, "swish")(layers.Permute((2, 1))(layers.LayerNormalization()(x)))
    return layers.UnitNormalization()(x + layers.Permute((2, 1))(mixed))


@function(users=indices(10, "batch"), items=indices(30, "batch", "other"))
def recommender(users: Any, items: Any) -> Any:
    user = tf.math.l2_normalize(tf.nn.embedding_lookup(weights(10, 8), users), -1)
    scores = tf.einsum("bd,bnd->bn", user, tf.gather(weights(30, 8), items) + 0.1)
    return tf.nn.softmax(scores), tf.reduce_logsumexp(scores, 1)


@function(x=floats("batch", 12))
def top_classes(x: Any) -> Any:
    values, classes = tf.math.top_k(tf.nn.log_softmax(x @ weights(12, 9)), 3)
    return values, classes, tf.one_hot(tf.argmax(x, 1), 12), tf.argsort(x)


@function(corners=fractions(30, 2), scores=fractions(30))
def detections(corners: Any, scores: Any) -> Any:
    boxes = tf.concat([corners, corners + 0.4], 1)
    kept = tf.image.non_max_suppression(boxes, scores, 10, 0.3, 0.2)
    return tf.gather(boxes, kept), kept


@function(corners=fractions("batch", 20, 1, 2), scores=fractions("batch", 20, 3))
def combined_detections(corners: Any, scores: Any) -> Any:
    boxes = tf.concat([corners / 2, corners / 2 + 0.3], -1)
    return tuple(tf.image.combined_non_max_suppression(boxes, scores, 4, 8, 0.4, 0.3))


@function(x=floats(2, "height", "width", 3), corners=fractions(4, 2))
def crop_and_resize(x: Any, corners: Any) -> Any:
    boxes = tf.concat([corners / 2, corners / 2 + 0.4], 1)
    return tf.image.crop_and_resize(x, boxes, [0, 1, 1, 0], [4, 4])


@function(x=indices(256, "batch", "height", "width", 3, dtype=np.uint8))
def preprocessing(x: Any) -> Any:
    x = tf.image.resize(tf.cast(x, tf.float32) / 255, [10, 10])
    x = tf.image.adjust_contrast(tf.reverse(x, [2]), 1.5)
    return tf.image.per_image_standardization(x), tf.image.rgb_to_grayscale(x)


@function(x=ANY_IMAGE)
def super_resolution(x: Any) -> Any:
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    y = tf.nn.depth_to_space(tf.nn.conv2d(padded, weights(3, 3, 3, 12), 1, "VALID"), 2)
    return y + tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest")


@function(x=IMAGE)
def patches(x: Any) -> Any:
    x = tf.nn.local_response_normalization(tf.nn.space_to_depth(x, 2), 2)
    mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
    x = tf.roll((x - mean) * tf.math.rsqrt(variance + 1e-3), [1, -2], [1, 2])
    return tf.stack(tf.split(x, 3, -1), 1)[:, ::-1, 1::2, ..., None]


@function(x=floats("batch", 256))
def spectrogram(x: Any) -> Any:
    magnitudes = tf.abs(tf.signal.stft(x, 32, 16))
    return tf.math.log(tf.tensordot(magnitudes, tf.abs(weights(17, 6)), 1) + 1e-3)


@function(x=SERIES)
def masked_rows(x: Any) -> Any:
    keep = x[..., 0] > 0
    at = tf.where(keep)
    return tf.boolean_mask(x, keep), tf.gather_nd(x, at) * 2, tf.cumsum(x, 1, True, True)


@function(x=floats("steps", 6), segments=indices(4, "steps", dtype=np.int32))
def graph_pooling(x: Any, segments: Any) -> Any:
    messages = tf.nn.relu(x @ weights(6, 6))
    return tf.math.unsorted_segment_sum(messages, segments, 4), tf.unique(segments)[0]


@function(x=SERIES, lengths=indices(4, "batch", dtype=np.int32))
def ragged_lengths(x: Any, lengths: Any) -> Any:
    mask = tf.sequence_mask(lengths + 1, tf.shape(x)[1], tf.float32)
    backward = tf.reverse_sequence(x, lengths + 1, 1, 0)
    scores = tf.linalg.band_part(tf.matmul(x, backward, transpose_b=True), -1, 0)
    return tf.reduce_sum(scores * mask[:, None], 2) / tf.reduce_sum(mask, 1, True)


@function(x=floats("batch", 6))
def greedy_decoding(x: Any) -> Any:
    step, table = weights(6, 6), weights(6, 6)
    tokens = tf.TensorArray(tf.int32, 4)
    for position in tf.range(4):
        token = tf.argmax(x, 1, tf.int32)
        tokens = tokens.write(position, token)
        x = tf.tanh(x @ step + tf.gather(table, token))
    return tokens.stack(), x


@function(x=floats("batch", 6))
def early_exit(x: Any) -> Any:
    step = weights(6, 6)
    x = tf.while_loop(lambda x: tf.norm(x) > 1, lambda x: [x / 2], [x])[0]
    return tf.cond(tf.reduce_sum(x) > 0, lambda: x @ step, lambda: tf.abs(x))


@function(x=SERIES)
def mapped_rows(x: Any) -> Any:
    return tf.map_fn(lambda rows: tf.reduce_max(rows, 0) - tf.reduce_mean(rows), x)


@function(x=floats("batch", 8), at=indices(40, "batch", 8, dtype=np.int32))
def feature_crosses(x: Any, at: Any) -> Any:
    crossed = tf.math.floormod(at * 7 - 50, 8) + (at - 20) // 9
    picked = tf.gather(x, tf.math.floormod(at, 8), batch_dims=1)
    angle = tf.math.atan2(picked, x + 3) + tf.math.divide_no_nan(x, tf.round(x))
    return crossed, tf.clip_by_value(angle, -2, 2), tf.tile(tf.sign(x), [1, 2])


@function(x=floats(6, 4), updates=floats(2, 4))
def memory_update(x: Any, updates: Any) -> Any:
    written = tf.tensor_scatter_nd_update(x, [[1], [4]], updates)
    square = tf.matmul(written, x, transpose_a=True)
    return written, tf.linalg.diag_part(square), tf.linalg.det(square / 4 + tf.eye(4))


@function(x=IMAGE)
def quantization_aware(x: Any) -> Any:
    fake = partial(tf.quantization.fake_quant_with_min_max_args, min=-4, max=4)
    return tf.nn.relu6(tf.nn.conv2d(fake(x), fake(weights(3, 3, 3, 4)), 2, "SAME"))


@stack(floats("batch", 12, 4))
def series_autoencoder() -> list[Any]:
    return [
        layers.SeparableConv1D(6, 3, 2, "same", activation="relu"),
        layers.AveragePooling1D(2, padding="same"),
        layers.UpSampling1D(2),
        layers.Conv1DTranspose(4, 3, 2, "same"),
        layers.Cropping1D((1, 2)),
    ]


@function(x=floats("batch", 9, 9, 3))
def resampling(x: Any) -> Any:
    resize = tf.compat.v1.image.resize
    corners = [resize(x, [14, 5], method, align_corners=True) for method in ("bilinear", "nearest")]
    blocks = tf.space_to_batch(x, [2, 2], [[0, 1], [1, 0]])
    return *corners, tf.batch_to_space(blocks * 2, [2, 2], [[1, 0], [0, 1]])


@function(x=floats("batch", 5), ids=indices(9, "batch", "steps"))
def wide_and_deep(x: Any, ids: Any) -> Any:
    wide = tf.reduce_max(tf.one_hot(ids, 9), 1) @ weights(9, 1)
    parts = tf.unstack(tf.nn.leaky_relu(x), axis=1)
    flags = tf.reduce_any(ids > 6, 1) & tf.reduce_all(tf.math.is_finite(x), 1)
    return tf.sigmoid(wide[:, 0] + tf.add_n(parts)), flags, tf.math.count_nonzero(ids, 1)


if __name__ == "__main__":
    export_missing(MODELS)
