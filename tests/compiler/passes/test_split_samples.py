"""Any way of splitting a batch gives the right numbers."""

import random
from importlib import import_module
from itertools import islice

import numpy as np

import compiler
from tests.compiler.graphs import reference
from tests.compiler.random_graphs import RandomGraph


def test_random_graphs_with_a_split_batch(monkeypatch):
    draw, split_samples = random.Random(0), import_module("compiler.passes.split_samples")
    monkeypatch.setattr(split_samples, "_FEWEST_BYTES", 1)
    monkeypatch.setattr(split_samples, "_bytes_saved", lambda node, groups: draw.randint(-1, 3))
    batched = (drawn for drawn in map(RandomGraph, range(200)) if len(drawn.inputs["x0"]) > 1)
    split = 0
    for drawn in islice(batched, 20):
        compiled = compiler.compile(drawn.model(), threads=1)
        split += compiled.pass_counts()["split_samples"] > 0
        for actual, wanted in zip(compiled.run(drawn.inputs), reference(drawn.model(), drawn.inputs), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=2e-5 * max(1, np.abs(wanted).max()), strict=True)
    assert split >= 10
