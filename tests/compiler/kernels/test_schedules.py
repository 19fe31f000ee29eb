"""Any setting of any knob gives the right numbers. `RANDOM_SCHEDULES=1000` tries more."""

import os
import random

import pytest

from compiler.kernels.knobs import Knobs
from tests.compiler.graphs import HOST_TARGETS, check, model, normal

SEEDS = range(int(os.environ.get("RANDOM_SCHEDULES", 20)))


def draw_layer(draw):
    batch, tail = draw.randint(1, 3), draw.choice(["y = Relu(c)", "y = Gelu(c)", "s = Sigmoid(c) y = Mul(c, s)"])
    head = draw.choice(["a = Identity(x)", "h = Mul(x, x) a = Sub(h, x)"])
    if draw.random() < 0.4:
        rows, depth, columns = (draw.randint(1, most) for most in (70, 400, 150))
        body = f"{head} c = MatMul(a, w) {tail}"
        return model(f"float[{batch},{rows},{depth}] x", body, w=normal(depth, columns) / depth**0.5)
    groups, channels, filters = draw.choice([(1, 3, 20), (1, 24, 40), (1, 50, 33), (2, 16, 32), (9, 1, 1), (5, 4, 4)])
    window, strides = ([draw.choice(sizes) for _ in range(2)] for sizes in ((1, 2, 3, 3, 5, 7), (1, 1, 2, 3)))
    image = [batch, groups * channels, draw.randint(7, 22), draw.randint(7, 22)]
    body = f"{head} c = Conv<group={groups}, strides={strides}, pads=[1,0,0,1]>(a, w) {tail}"
    weights = normal(groups * filters, channels, *window)
    return model(f"float{image} x", body, w=weights / weights[0].size ** 0.5)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_settings(seed, monkeypatch, add_pipes):
    draw = random.Random(seed)
    monkeypatch.setattr(Knobs, "choose", lambda _, name, options, default: draw.choice(list(options)))
    monkeypatch.setattr(Knobs, "split", lambda _, name, extent, default, most: [draw.randint(1, top) for top in most])
    check(draw_layer(draw), tolerance=2e-5, target=draw.choice(HOST_TARGETS), threads=draw.randint(1, 3))
