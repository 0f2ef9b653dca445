"""Writes a Keras model with attention through tf2onnx: keras_attention.py FILE STEPS FEATURES.

It is a script, since TensorFlow is installed apart from the other libraries.
"""

import sys

import keras
import tensorflow
import tf2onnx
from keras import layers

path, shape = sys.argv[1], [int(each) for each in sys.argv[2:]]
keras.utils.set_random_seed(0)
steps = keras.Input(shape)
x = layers.Dense(64)(steps)
for _ in range(2):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(128, "relu")(x)))
model = keras.Model(steps, layers.Dense(3, "softmax")(layers.GlobalAveragePooling1D()(x)))
# Keras starts attention's projections so small that every key gets the same weight.
model.set_weights([4 * each if each.ndim == 3 else each for each in model.get_weights()])

signature = [tensorflow.TensorSpec((None, *shape), name="steps")]
function = tensorflow.function(lambda steps: {"output": model(steps)}, signature)
tf2onnx.convert.from_function(function, signature, opset=17, output_path=path)
