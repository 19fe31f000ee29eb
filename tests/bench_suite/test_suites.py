import re

import pytest

from bench_suite.errors import SuiteError
from bench_suite.suites import load_suite, select_rows

ROW = '[[model]]\nname = "a"\nsource = "a.onnx"\n'


def load(tmp_path, content):
    (tmp_path / "suite.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_suite("suite.toml", tmp_path)


def test_quick_suite(tmp_path):
    assert [(row.name, row.source, row.batch, row.threads) for row in load_suite("quick", tmp_path)] == [
        ("resnet50", "zoo:resnet50", 1, 1),
        ("inceptionv3", "zoo:inceptionv3", 1, 1),
        ("bert", "zoo:bert-base", 1, 1),
        ("mobilenet", "zoo:mobilenetv2", 1, 1),
    ]


def test_paths_are_relative_to_the_suite_file(tmp_path):
    (tmp_path / "perf").mkdir()
    (tmp_path / "perf/suite.toml").write_text(ROW + 'inputs = "in.npz"')
    [row] = load_suite("perf/suite.toml", tmp_path)
    assert (row.source, row.inputs) == (str(tmp_path / "perf/a.onnx"), (str(tmp_path / "perf/in.npz"),))


def test_bom_and_crlf_change_nothing(tmp_path):
    assert load(tmp_path, "\ufeff" + ROW.replace("\n", "\r\n")) == load(tmp_path, ROW)
    assert load(tmp_path, ROW.replace("\n", "\r")) == load(tmp_path, ROW)


BAD_SUITES = {
    "model #1: unknown key 'thread'; did you mean 'threads'?": ROW + "thread = 2",
    "unknown key 'models'; did you mean 'model'?": ROW.replace("model", "models"),
    "did you mean 'source'?": ROW.replace("source", "sorce"),
    "model #1, batch: Input should be greater": ROW + "batch = 0",
    "threads: Input should be a valid integer": ROW + "threads = true",
    "tolerance": ROW + "tolerance = nan",
    "'fp32', 'fp16', 'bf16' or 'int8'": ROW + 'precision = "fp8"',
    "64 hexadecimal digits": ROW + 'sha256 = "abc"',
    "2 rows are named 'a'": ROW + ROW,
    "name: use 1 to 64 letters": ROW.replace('"a"', '"a|b"'),
    "needs its sha256": ROW.replace("a.onnx", "https://example.invalid/a.onnx"),
    "source must be a path": ROW.replace("a.onnx", "s3://bucket/a.onnx"),
    "NUL": ROW.replace("a.onnx", "a\\u0000"),
    "the key 'model' is missing": "",
    "model #1: the key 'source' is missing": '[[model]]\nname = "a"',
    "valid integer, not '4'": ROW + 'batch = "4"',
    "did you mean 'batch'?": ROW + "BATCH = 4",
    "line 4, column 8): 'batch =\\xa04'": ROW + "batch =\xa04",
    "write a path with / and not": ROW.replace("a.onnx", "models\\net.onnx"),
    "toml: nested more than 32 deep": "a." * 400_000 + "a = 1",
    "a value is nested more than 32 deep": ROW + "options = {a = " + "[" * 40 + "]" * 40 + "}",
    "at most 2000 items": ROW * 2001,
    "not valid TOML": "[[model",
    "not UTF-8": ROW.encode("utf-16"),
    "limit of 1 MiB": "#" * (2 << 20),
    "suite.toml: ": "a = " + "[" * 5000,
    "unknown key '\\x1b[2J'": ROW + '"\\u001b[2J" = 1',
}


@pytest.mark.parametrize("message", BAD_SUITES)
def test_a_bad_suite_gets_one_line_with_the_cause(tmp_path, message):
    with pytest.raises(SuiteError, match=re.escape(message)) as caught:
        load(tmp_path, BAD_SUITES[message])
    assert str(caught.value).isprintable()


def test_an_unknown_suite_suggests_a_bundled_one(tmp_path):
    with pytest.raises(SuiteError, match="did you mean 'quick'"):
        load_suite("quik", tmp_path)


def test_selection_keeps_suite_order_and_repeats_no_row(tmp_path):
    rows = load_suite("quick", tmp_path)
    assert [row.name for row in select_rows(rows, ["*net*", "bert", "resnet50"])] == ["resnet50", "bert", "mobilenet"]
    assert select_rows(rows, []) == rows
    with pytest.raises(SuiteError, match=r"'vgg'.*resnet50, inceptionv3, bert, mobilenet"):
        select_rows(rows, ["bert", "vgg"])
