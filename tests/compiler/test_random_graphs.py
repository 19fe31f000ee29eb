"""`RANDOM_GRAPHS=5000 pytest tests/compiler/test_random_graphs.py` is the long run."""

import os

import numpy as np
import pytest

import compiler
from compiler.passes import OPTIONAL
from tests.compiler.graphs import HOST_TARGETS, reference
from tests.compiler.random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "150"))))
def test_agrees_with_the_reference(seed):
    graph = RandomGraph(seed)
    draw = graph.random
    options = {
        "target": draw.choice(HOST_TARGETS),
        "opt_level": draw.choice((0, 1, 2, 3, 3, 3)),
        "threads": draw.choice((1, 2, 3)),
    }
    proto = graph.model()
    compiled = compiler.compile(proto, disable=draw.sample(OPTIONAL, draw.choice((0, 0, 1))), **options)
    expected = reference(proto, graph.inputs)
    compiled.run({name: np.full_like(array, np.nan) for name, array in graph.inputs.items()})  # nothing may linger
    for actual, wanted in zip(compiled.run(graph.inputs), expected, strict=True):
        # Values are near 1, so a small result comes from cancellation and is judged on that scale.
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=2e-5 * max(1, np.abs(wanted).max()), strict=True)
