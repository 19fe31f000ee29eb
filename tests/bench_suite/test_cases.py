import re

import numpy as np
import onnx
import pytest

from bench_suite import case_files, cases
from bench_suite.cases import build_case, read_arrays
from bench_suite.errors import SuiteError
from bench_suite.shapes import shape_of
from bench_suite.suites import Row
from bot.judge.accuracy import judge_accuracy
from bot.measure.outputs import Call, Checker, Returned

TEXT = """(int64[batch, tokens] ids, int64[batch, tokens] attention_mask)
    => (float[batch, tokens, 4] y, int64[batch, tokens] z) {
    same = Identity(ids)  y = Gather(table, same)  z = Neg(attention_mask)
}"""
TABLE = np.arange(4000, dtype="f4").reshape(1000, 4)
SUBTRACT = "(float[N, 3] b, float[N, 3] a) => (float[N, 3] y) { y = Sub(b, a) }"


def build(path, **keys):
    return build_case(Row(name="row", source=str(path), **keys))


def relu(shape):
    return f"(float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"


def test_a_text_model_gets_tokens_and_padded_masks(write_model):
    case = build(write_model(TEXT, table=TABLE), batch=3, dims={"tokens": 100})
    assert [shape_of(value) for value in onnx.load(case.model).graph.input] == [(3, 100), (3, 100)]
    assert case.output_names == ["y", "z"]
    for inputs, references in zip(case.inputs, case.references, strict=True):
        (ids, mask), (y, z) = read_arrays(inputs), read_arrays(references)
        assert 0 <= ids.min() < 50 and 950 < ids.max() < 1000
        assert mask[:, 0].all() and not mask[:, -1].any() and (np.diff(mask) <= 0).all()
        np.testing.assert_array_equal(y, TABLE[ids])
        np.testing.assert_array_equal(z, -mask)
    assert not any(map(np.array_equal, *map(read_arrays, case.inputs)))


def test_floats_are_signed_and_scalars_work(write_model):
    case = build(write_model("(float[50] x, float s) => (float[50] y) { y = Mul(x, s) }"))
    x, s = read_arrays(case.inputs[0])
    assert x.min() < -1 and x.max() > 1 and s.shape == ()


def test_weights_listed_as_inputs_are_not_fed(write_model):
    case = build(write_model(SUBTRACT.replace("N", "1"), b=np.ones((1, 3), "f4")))
    [a] = read_arrays(case.inputs[0])
    np.testing.assert_array_equal(read_arrays(case.references[0])[0], 1 - a)


def test_a_case_is_keyed_by_content(write_model):
    case = build(write_model(relu("N, 3")))
    written = case.model.stat().st_mtime_ns
    assert build(write_model(relu("N, 3"), "elsewhere.onnx"), threads=2) == case
    assert case.model.stat().st_mtime_ns == written
    assert build(write_model(relu("N, 3")), batch=2).digest != case.digest
    assert build(write_model(relu("N, 4"))).digest != case.digest


def test_a_case_is_rebuilt_for_new_code_and_is_new_only_if_its_data_is(write_model, tmp_path, monkeypatch):
    module, model = tmp_path / "recipe.py", write_model(relu("N, 3"))
    monkeypatch.setattr(cases, "RECIPE", (module,))
    monkeypatch.setattr(cases, "_recipe_key", cases._recipe_key.__wrapped__)

    def built_by(code):
        module.write_text(code)
        return build(model)

    first = built_by("def f():\n    return 1")
    assert built_by('def f():\n    """Why."""\n\n    return 1  # so') == first
    edited = built_by("def f():\n    return 2")
    assert (edited.model != first.model, edited.digest) == (True, first.digest)
    monkeypatch.setattr(case_files, "generate_inputs", lambda graph: [[np.ones((1, 3), "f4")]])
    assert built_by("def f():\n    return 3").digest != first.digest


@pytest.mark.parametrize(
    ("shape", "keys", "bound"),
    [
        ("steps, batch_size", {"batch": 2, "dims": {"steps": 5}}, (5, 2)),
        ("?, ?", {"batch": 2, "dims": {"x:1": 5}}, (2, 5)),
        ("-1, 3", {"batch": 2}, (2, 3)),
        ("8, 3", {"batch": 8}, (8, 3)),
    ],
)
def test_dims_are_bound(write_model, shape, keys, bound):
    assert read_arrays(build(write_model(relu(shape)), **keys).references[0])[0].shape == bound


@pytest.mark.parametrize(
    ("graph", "keys", "message"),
    [
        (relu("N, width"), {}, "row: no size for the symbolic dim 'width'"),
        (relu("seq, 3"), {}, "no size for the symbolic dim 'seq'"),
        (relu("N, width"), {"dims": {"widht": 3}}, "did you mean 'width'"),
        (relu("batch_size, 3"), {"dims": {"batch_size": 3}}, "set it with the key `batch`"),
        (relu("1, 3"), {"batch": 4}, "batch is 4, but the model's inputs are fixed at (1, 3)"),
        (relu("N, 1000"), {"batch": 10**9}, "pass the limit"),
        ("(string[1] x) => (string[1] y) { y = Identity(x) }", {}, "'x' must be a tensor of"),
        ("(float[1] x) => (float[1] y) { y = Frobnicate(x) }", {}, "Frobnicate"),
        ("(float[1] x) => (float[1] y) { zero = Sub(x, x)  y = Div(zero, zero) }", {}, "'y' is all NaN"),
        (
            "(float[7] x, int64[1] s) => (float[n] y) { t = Add(s, s)  u = Concat<axis=0>(t, t)  y = Reshape(x, u) }",
            {},
            "fails on its inputs",
        ),
    ],
)
def test_a_bad_row_names_its_cause_and_caches_no_case(write_model, cache, capfd, graph, keys, message):
    with pytest.raises(SuiteError, match=re.escape(message)):
        build(write_model(graph), **keys)
    assert not list(cache.glob("cases/*"))
    assert capfd.readouterr() == ("", "")


def test_given_inputs_are_put_in_graph_order_and_a_second_set_is_derived(write_model, tmp_path):
    a, b = np.array([[1, 2, 4]], "f4"), np.array([[10, 20, 40]], "f4")
    np.savez(tmp_path / "in.npz", a=a, b=b)
    case = build(write_model(SUBTRACT), inputs=str(tmp_path / "in.npz"))
    assert [read_arrays(path)[0].tolist() for path in case.references] == [[[9, 18, 36]], [[39, 8, 16]]]

    np.savez(tmp_path / "in.npz", a, b)
    case = build(write_model(SUBTRACT), inputs=str(tmp_path / "in.npz"))
    assert read_arrays(case.references[0])[0].tolist() == [[-9, -18, -36]]


@pytest.mark.parametrize(
    ("graph", "given"),
    [
        ("(float[3] x) => (float[3] y) { y = Neg(x) }", [1, 2, 3]),
        ("(float[1, 3] mask) => (float[1, 3] y) { y = Neg(mask) }", [[1, 1, 0]]),
        ("(float[1, 3] x) => (int64[2, n] y) { r = Relu(x)  y = NonZero(r) }", [[1, -2, 3]]),
        (
            "(float[1, 2] x) => (float[a, b] y) <int64[1] flat = {2}>"
            " { i = Cast<to=7>(x)  s = Reshape(i, flat)  y = ConstantOfShape(s) }",
            [[2, 50]],
        ),
        ("(float[1, 2] x) => (float[1, 2] y) <float[2] c = {0, 5}> { d = Sub(x, c)  y = Sqrt(d) }", [[1, 9]]),
    ],
)
def test_no_second_set_is_made_of_settings_or_of_what_changes_the_work(write_model, tmp_path, graph, given):
    np.savez(tmp_path / "in.npz", np.array(given, "f4"))
    case = build(write_model(graph), inputs=str(tmp_path / "in.npz"))
    assert [read_arrays(path)[0].tolist() for path in case.inputs] == [given]
    [reference] = map(read_arrays, case.references)
    check = Checker(case, 1e-4).check(Returned([Call(0, reference)], []))
    assert (check.error, check.one_input_set) == (0, True)


def test_a_base_that_is_wrong_on_one_input_set_excuses_no_head_on_the_other(write_model):
    case = build(write_model("(float[50] x) => (float[50] y) { y = Neg(x) }"))
    (first,), (second,) = map(read_arrays, case.references)
    base, head = (
        Checker(case, 1e-4).check(Returned([Call(0, [first * 0]), Call(1, [second * factor])], [])) for factor in (1, 0)
    )
    assert judge_accuracy(base, head, 1e-4) == "broken"


def test_only_the_outputs_that_vary_are_random(write_model):
    graph = """(float[500] x) => (float[500] steady, float[500] noisy) {
        steady = Dropout(x)  noise = RandomNormalLike<scale=0.01>(x)  noisy = Add(x, noise)
    }"""
    case = build(write_model(graph))
    (x, reference), [(index, spread)] = read_arrays(case.references[0]), case.spreads[0].items()
    another = x + np.random.default_rng(0).normal(0, 0.01, 500).astype("f4")
    assert (index, spread.error(another, reference, 1e-4)) == (1, 0)
    for wrong in (another * 0, -another, another * 1.1, another[:499], another.astype("f8"), another + np.inf):
        assert spread.error(wrong, reference, 1e-4) >= 1


def test_a_sampled_action_may_be_a_rare_one_and_many_may_not_be_constant(write_model):
    graph = """(float[1] x) => (int32[1, 1] action, int32[1, 500] tokens)
        <float[1, 3] peaked = {0, 15, 0}, float[1, 3] even = {0, 0, 0}> {
        action = Multinomial(peaked)  tokens = Multinomial<sample_size=500>(even)
    }"""
    case = build(write_model(graph))
    action, tokens = read_arrays(case.references[0])
    assert case.spreads[0][0].error(action + 1, action, 1e-4) == 0
    assert case.spreads[0][1].error(tokens[:, ::-1], tokens, 1e-4) == 0
    assert case.spreads[0][1].error(tokens * 0, tokens, 1e-4) >= 1


@pytest.mark.parametrize(("graph", "is_blind"), [("y = NonZero(x)", False), ("z = Sub(x, x)  y = NonZero(z)", True)])
def test_input_sets_with_one_answer_count_as_one(write_model, graph, is_blind):
    case = build(write_model(f"(float[50] v) => (int64[1, n] y) {{ x = Relu(v)  {graph} }}"))
    calls = [Call(index, read_arrays(path)) for index, path in enumerate(case.references)]
    assert Checker(case, 1e-4).check(Returned(calls, [])).one_input_set == is_blind


def test_given_inputs_bind_dims(write_model, tmp_path):
    files = [str(tmp_path / f"{index}.npz") for index in range(3)]
    for index, file in enumerate(files):
        np.savez(file, x=np.full((1, 2), index, "f4"))
    case = build(write_model(relu("N, width")), inputs=files)
    assert [read_arrays(path)[0].tolist() for path in case.references] == [[[0, 0]], [[1, 1]], [[2, 2]]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"q": np.ones((1, 3), "f4")}, "holds q, but the model's inputs are x"),
        ({"x": np.ones((1, 3))}, "is float64 of rank 2, but the model takes float32"),
        ({"x": np.ones((2, 3), "f4")}, "has shape (2, 3)"),
        ({"x": np.array([{}])}, "not an .npz file of plain arrays"),
        (None, "in.npz"),
    ],
)
def test_bad_given_inputs(write_model, tmp_path, arrays, message):
    if arrays:
        np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(SuiteError, match=re.escape(message)):
        build(write_model(relu("N, 3")), inputs=str(tmp_path / "in.npz"))
