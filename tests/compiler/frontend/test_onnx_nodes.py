import os
from functools import cache

from compiler.codegen import artifact_builder
from compiler.codegen.kernel_code import compile_kernels
from tests.compiler.onnx_nodes import OPS_PAGE, node_cases, op_table, passes


def test_each_node_test_passes_or_is_refused_as_the_docs_say(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)  # each case is compiled once, so a cache would only cost time
    # Many cases differ only in their data or their spelling, and come to the very same kernels.
    once = cache(lambda symbols, target: compile_kernels(dict(symbols), target))
    monkeypatch.setattr(artifact_builder, "compile_kernels", lambda symbols, target: once((*symbols.items(),), target))
    outcomes = {}
    for case in node_cases():
        try:
            outcomes[case.name] = passes(case)
        except Exception as error:
            error.add_note(case.name)
            raise
    assert sum(outcomes.values()) >= 1100
    assert OPS_PAGE.read_text().endswith(op_table(outcomes)), "run `python -m tests.compiler.onnx_nodes`"
