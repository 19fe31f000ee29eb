"""Graphs whose code, or whose nodes on the way to it, could outgrow them. Sizes are counted, never timed."""

import numpy as np
import pytest

import compiler
from compiler.runtime.artifact import Artifact
from tests.compiler.graphs import check, every_target, model, nested_functions, normal, random_inputs, repeated
from tests.compiler.jobs import job_for


def code_bytes(proto, path, **options):
    check(proto, **options).save(path)
    return len(Artifact.load(path).code)


def test_equal_pieces_of_a_concat_share_their_code(tmp_path):
    def concat(count):
        body = f"{repeated('p# = Add(x, w#)', count)} y = Concat<axis=1>({repeated('p#', count, ',')})"
        return model("float[3,5] x", body, **{f"w{at + 1}": normal(5, seed=at) for at in range(count)})

    assert code_bytes(concat(300), tmp_path / "a") < 1.5 * code_bytes(concat(3), tmp_path / "b")


def test_many_unlike_pieces_of_several_tasks_each():
    inputs = repeated("float[1200,#] x#", 40, ",")
    check(model(inputs, f"y = Concat<axis=1>({repeated('x#, x3', 40, ',')})"), tolerance=0, threads=2)


@every_target
@pytest.mark.parametrize(
    "body",
    [
        "y = MaxPool<kernel_shape=[2,{}], dilations=[1,2]>(x)",
        "y = Conv<group=10, strides=[1,3], kernel_shape=[2,{}]>(x, w)",
    ],
)
def test_the_code_does_not_grow_with_a_window(body, target, tmp_path):
    short, long = (
        code_bytes(
            model(f"float[1,20,3,{2 * taps + 20}] x", body.format(taps), w=normal(20, 2, 2, taps)),
            tmp_path / "saved",
            target=target,
        )
        for taps in (35, 403)
    )
    assert long < 1.5 * short


def test_a_chain_of_concats_and_activations_makes_few_nodes():
    proto = model("float[1,2] x0", repeated("c# = Concat<axis=1>(x@, x0) x# = Neg(c#)", 200), "x200")
    job, sizes = job_for(proto, random_inputs(proto)), []
    job.optimised(job.imported(), lambda name, log, graph: sizes.append(len(graph.nodes)))
    assert max(sizes) < 200 * 32  # without a limit, every activation goes to every piece: 20,000


def test_a_chain_of_views_deeper_than_pythons_stack():
    body = f"x0 = Relu(x) {repeated('x# = Slice(x@, one, end)', 1100)} m = MatMul(x1100, w) y = Concat<axis=0>(m, x0)"
    check(model("float[1104,4] x", body, one=[1], end=[2000], w=normal(4, 4)), disable=["drop_unread"])


def test_a_response_norm_far_wider_than_the_channels():
    x = normal(1, 3, 2, 2)
    (actual,) = compiler.compile(model("float[1,3,2,2] x", "y = LRN<size=9999999, alpha=9999999.0>(x)")).run([x])
    np.testing.assert_allclose(actual, x / (1 + (x**2).sum(axis=1)) ** 0.75, rtol=1e-5)


@pytest.mark.parametrize(
    ("depth", "calls", "message"),
    [(30, 2, "more than 500,000 nodes"), (40, 1, r"^node \S+ \(f8\): .* more than 32 deep$")],
)
def test_functions_past_a_limit_are_refused(depth, calls, message):
    with pytest.raises(compiler.UnsupportedError, match=message):
        compiler.compile(nested_functions(depth, calls))
