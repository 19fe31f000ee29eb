"""Split policies, the records' file, and how a compile picks its settings."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compiler
from compiler.commands.explain import explanation
from compiler.files import LINES_SIZE_LIMIT
from compiler.kernels.knobs import TuningTask, untuned
from compiler.records import MachineKey, Records, read_records, write_records
from compiler.tuning.splits import resolved, split_choices
from tests.compiler.graphs import model, normal
from tests.compiler.jobs import job_for

MACHINE = MachineKey(cpu="znver5", target="avx512", threads=1, precision="fp32")
TASK = TuningTask("contraction", "float32 by float32", (1, 49, 512, 2048))
SETTINGS = {"rows": (2, 7), "paired": False, "order": "rows", "unroll": 1}
LINE = (
    '{"version":1,"machine":{"cpu":"znver5","target":"avx512","threads":1,"precision":"fp32"},'
    '"task":{"family":"contraction","form":"float32 by float32","shape":[1,49,512,2048]},'
    '"settings":{"rows":[2,7],"paired":false,"order":"rows","unroll":1}}'
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.jsonl"


def test_the_number_of_splits():
    assert [len(split_choices(224, 3, policy)) for policy in ("factors", "power2", "verbose")] == [63, 36, 84]
    assert split_choices(224, 3, "candidate", candidates=[(3, 5), (16, 16), (4,)]) == [(3, 5)]
    assert split_choices(224, 2, max_factor=14, keep=lambda split: split[0] > 4) == [(7,), (8,), (14,)]
    assert resolved(224, (3, 5)) == (15, 3, 5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 2000), st.integers(2, 4))
def test_every_split_covers_its_axis(extent, parts):
    exact, powers, both = (set(split_choices(extent, parts, policy)) for policy in ("factors", "power2", "verbose"))
    assert exact | powers <= both
    assert {math.prod(resolved(extent, split)) for split in exact} == {extent}
    assert all(extent <= math.prod(resolved(extent, split)) < 2 * extent for split in both)


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}\n",
        LINE,
        f"\ufeff{LINE}\r\n\r\n",
        f"\r  {LINE} \r",
        f"{LINE.replace('[2,7]', '[1,1]')}\n\ufeff{LINE}\n",
        f"{LINE}\n{LINE.replace('znver5', 'skylake').replace('[2,7]', '[1,1]')}\n",
        LINE.replace('"version":1', '"version":1,"added_later":3'),
    ],
)
def test_version_1_as_people_save_it(text, path):
    path.write_bytes(text.encode())
    assert repr(read_records(path, MACHINE).found) == repr({TASK: SETTINGS})


def test_a_last_line_torn_anywhere_is_left_out(path):
    for length in range(len(LINE)):
        path.write_text(f"{LINE}\n{LINE.replace('49', '50')[:length]}")
        assert read_records(path, MACHINE).found == {TASK: SETTINGS}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"{LINE[:50]}\n{LINE}\n".encode(), "line 1: Invalid JSON"),
        (f"{LINE}\n{LINE.replace('false', 'False')}".encode(), "line 2: Invalid JSON"),
        (LINE.replace("settings", "setings").encode(), "line 1: 'settings': Field required; is 'setings'"),
        (LINE.replace("[2,7]", "[0,7]").encode(), "line 1: 'settings': 'rows': expected"),
        (LINE.replace(" by", "\xa0by").encode(), "outside ASCII"),
        (LINE.replace("znver5", "znver5.").encode(), "stray mark"),
        (LINE.replace("avx512", "\uff41vx512").encode(), "outside ASCII"),
        (LINE.replace("avx512", "avx-512").encode(), "did you mean 'avx512'"),
        (LINE.replace("paired", "pared").encode(), "did you mean 'paired'"),
        (b'{"version":2}', "version 2 needs a newer onnx86"),
        (LINE.encode("utf-16"), "not UTF-8"),
        (b"[" * 100_000 + b"\n", "line 1: Invalid JSON"),
        (b"\n" * (LINES_SIZE_LIMIT + 1), "limit of 16 MiB"),
        (None, "cannot read"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused(data, message, path):
    if data:
        path.write_bytes(data)
    with pytest.raises(compiler.InputError, match=message):
        compiler.compile(model("float[2] x", "y = Relu(x)"), records=path)


def test_writing_replaces_only_the_same_task_on_the_same_machine(path):
    other = LINE.replace('"threads":1', '"threads":2,"added_later":3')
    path.write_text(f"{LINE.replace('[2,7]', '[1,1]')}\n{other}\n{LINE[:70]}")
    write_records(path, Records(MACHINE, {TASK: SETTINGS}))
    assert path.read_text() == f"{other}\n{LINE}\n"


def test_the_nearest_shape_of_the_same_form_applies():
    def task(rows, form="a"):
        return TuningTask("contraction", form, (rows, 64))

    records = Records(MACHINE, {task(16): {"n": 16}, task(64): {"n": 64}, task(20, "b"): {"n": 20}, task(50): {}})
    assert [records.settings(task(rows)).get("n") for rows in (16, 20, 50, 256, 257)] == [16, 16, None, 64, None]


def test_a_record_changes_the_cached_code_and_explain_says_so():
    weights = normal(64, 96)
    proto = model("float[n,64] x", "y = MatMul(x, w)", w=weights)

    def compiled(rows):
        inputs = {"x": normal(rows, 64)}
        result = compiler.compile(proto, threads=1)
        np.testing.assert_allclose(result.run(inputs)[0], inputs["x"] @ weights, atol=1e-4)
        return result.manifest.model_dump_json(), explanation(job_for(proto, inputs), inputs, [], None, False)[-1]

    before, line = compiled(48)
    assert "from the cost model" in line
    job = job_for(proto, {"x": normal(48, 64)})
    (launch,) = job.plan(job.optimised(job.imported()), untuned).launches.values()
    write_records(None, Records(job.records.machine, {launch.decision.task: {"rows": (1, 1), "unknown": 3}}))
    after, line = compiled(48)
    assert json.loads(after)["steps"][0]["tasks"] > json.loads(before)["steps"][0]["tasks"]
    assert "from its record" in line
    assert "rows=48×1×1" in line
    assert "from the record of the nearest shape" in compiled(50)[1]
    assert "from the cost model" in compiled(500)[1]
