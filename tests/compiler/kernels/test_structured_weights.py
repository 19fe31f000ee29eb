"""Whichever method multiplies, each result is as good as its own terms allow, and no sample changes another's.

`STRUCTURED_LAYERS=5000 pytest tests/compiler/kernels/test_structured_weights.py` is the long run.
"""

import os

import numpy as np
import pytest

import compiler
from tests.compiler.graphs import HOST_TARGETS, every_target
from tests.compiler.kernels.structured_layers import DENSE, INPUTS, STRUCTURED, Layer

# Of the sum of the magnitudes of an element's terms. A plain float32 sum of 840 terms can be off by the larger one.
TOLERANCE, TRANSFORM_TOLERANCE = 1e-5, 5e-5
MATMUL_METHODS = [("paired",), ("strassen",), ("paired", "strassen")]
CONV_METHODS = [("winograd",), ("winograd", "paired")]
PASSES = {"paired": "pair_products", "strassen": "strassen", "winograd": "winograd"}


def assert_accurate(layer, compiled):
    image = layer.draw_image()
    (result,) = compiled.run([image])
    is_transformed = compiled.pass_counts()["winograd"] or compiled.pass_counts()["strassen"]
    assert layer.error(result, image) <= (TRANSFORM_TOLERANCE if is_transformed else TOLERANCE), (
        layer.weights_kind,
        layer.inputs_kind,
    )
    if layer.weights_kind in ("whole numbers", "one-hot") and layer.inputs_kind == "whole numbers":
        np.testing.assert_array_equal(result, layer.convolve(image, layer.weights))
    image[0] = layer.draw_image()[0] * 3
    np.testing.assert_array_equal(compiled.run([image])[0][1], result[1])


def assert_accurate_on_all_inputs(layer, compiled):
    for layer.inputs_kind in INPUTS:
        assert_accurate(layer, compiled)


@pytest.mark.parametrize("seed", range(int(os.environ.get("STRUCTURED_LAYERS", "25"))))
def test_random_layers(seed, force):
    layer = Layer(seed)
    force(*layer.pick(MATMUL_METHODS + CONV_METHODS * 3 * layer.is_conv), tile=layer.pick)
    compiled = compiler.compile(layer.model(), target=layer.pick(HOST_TARGETS), threads=layer.pick([1, 2, 3]))
    assert_accurate(layer, compiled)
    layer.inputs_kind = layer.pick(INPUTS)
    assert_accurate(layer, compiled)


@every_target
@pytest.mark.parametrize("methods", MATMUL_METHODS + CONV_METHODS, ids="+".join)
def test_each_method_fires_on_dense_weights_and_is_accurate_on_any_input(methods, target, force):
    force(*methods)
    layer = Layer(len(methods), "mixed scales", is_conv="winograd" in methods)
    compiled = compiler.compile(layer.model(), target=target, threads=2)
    possible = [method for method in methods if target != "generic" or method == "winograd"]
    assert [method for method in methods if compiled.pass_counts()[PASSES[method]]] == possible
    assert_accurate_on_all_inputs(layer, compiled)


@pytest.mark.parametrize("is_conv", [False, True], ids=["matmul", "conv"])
@pytest.mark.parametrize("kind", DENSE[2:] + STRUCTURED)
def test_each_kind_of_weights_is_accurate_on_any_input(kind, is_conv, force):
    force(*PASSES)
    layer = Layer(0, kind, is_conv=is_conv)
    compiled = compiler.compile(layer.model(), threads=1)
    assert kind in STRUCTURED or compiled.pass_counts()["winograd" if is_conv else "pair_products"]
    assert_accurate_on_all_inputs(layer, compiled)
