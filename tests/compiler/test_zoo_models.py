import os

import pytest

import compiler.backend
from bench_suite.accuracy import output_error
from bench_suite.cases import build_case, read_arrays
from bench_suite.suites import load_suite
from tests.compiler.graphs import every_target
from tests.conftest import PROJECT


@pytest.fixture(scope="module", params=load_suite("quick", PROJECT), ids=lambda row: row.name)
def case(request):
    return build_case(request.param)


@every_target
def test_is_within_tolerance(case, target, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)  # caching would write gigabytes that nothing reads
    prepared = compiler.backend.prepare(case.model, target=target, threads=2)
    for inputs, references in zip(case.inputs, case.references, strict=True):
        for actual, expected in zip(prepared.run(read_arrays(inputs)), read_arrays(references), strict=True):
            assert output_error(actual, expected) <= 1e-4
