"""Writes Keras models through tf2onnx, each with inputs and Keras's own answers."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers

random = np.random.default_rng(0)


def wide_and_deep():
    dense, ids = keras.Input((6,), name="amounts"), keras.Input((3,), dtype="int32", name="ids")
    joined = layers.Concatenate()([dense, layers.Flatten()(layers.Embedding(50, 4)(ids))])
    deep = layers.Dropout(0.1)(layers.BatchNormalization()(layers.Dense(16, "relu")(joined)))
    result = layers.Dense(1, "sigmoid")(layers.Concatenate()([deep, dense]))
    feeds = {
        "amounts": random.normal(size=(5, 6)).astype("f"),
        "ids": random.integers(50, size=(5, 3), dtype="i"),
    }
    return keras.Model([dense, ids], result), feeds


def over_steps(*steps):
    x = first = keras.Input((12, 8), name="steps")
    for step in steps:
        x = step(x)
    model = keras.Model([first], layers.Dense(3, "softmax")(x))
    return model, {"steps": random.normal(size=(5, 12, 8)).astype("f")}


def attend(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return layers.GlobalAveragePooling1D()(layers.Dense(8, "gelu")(x))


MODELS = {
    "wide_and_deep": wide_and_deep,
    "convolutions": lambda: over_steps(
        layers.Conv1D(8, 3, padding="causal", dilation_rate=2, activation="relu"),
        layers.MaxPooling1D(),
        layers.Conv1D(4, 3, padding="same"),
        layers.GlobalMaxPooling1D(),
    ),
    "attention": lambda: over_steps(attend),
    "lstm": lambda: over_steps(layers.LSTM(6, return_sequences=True), layers.LSTM(5)),
    "gru": lambda: over_steps(layers.GRU(6)),
}


def export(name, folder):
    model, feeds = MODELS[name]()
    model.set_weights([each + random.uniform(0, 0.2, each.shape) for each in model.get_weights()])
    signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in feeds.items()]
    function = tf.function(lambda *inputs: {"output": model(list(inputs))}, signature)
    tf2onnx.convert.from_function(
        function, signature, opset=17, output_path=folder / f"{name}.onnx"
    )
    np.savez(folder / f"{name}.npz", expected=model(list(feeds.values())), **feeds)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for chosen in MODELS:
        export(chosen, Path(sys.argv[1]))
