"""Reference outputs, from ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench_suite.errors import SuiteError
from bench_suite.inputs import Arrays
from bench_suite.unsigned_weights import with_unsigned_weights

FATAL_ONLY = 4


def open_session(
    model: Path | onnx.ModelProto, *, optimise: bool = False, data_folder: Path | None = None
) -> onnxruntime.InferenceSession:
    """Graph optimisations are off for a reference: they are rewrites of the kind under test, and have had bugs.

    `data_folder` holds the external data of a model that is given in memory.
    """
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if isinstance(model, Path):
            data_folder = model.parent
            model = with_unsigned_weights(onnx.load(model, "protobuf", load_external_data=False)) or model
        else:
            model = with_unsigned_weights(model) or model
    if data_folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(data_folder))
    options.log_severity_level = FATAL_ONLY
    # The sums then don't depend on the number of cores.
    options.intra_op_num_threads = 1
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def name_inputs(session: onnxruntime.InferenceSession, arrays: Arrays) -> dict[str, object]:
    return {value.name: array for value, array in zip(session.get_inputs(), arrays, strict=True)}


def reference_outputs(model: Path, input_sets: list[Arrays]) -> list[Arrays]:
    # ONNX Runtime's exceptions share no base class.
    try:
        session = open_session(model)
    except Exception as error:
        raise SuiteError(f"ONNX Runtime, which gives the reference outputs, can't load the model: {error}") from error
    try:
        references: list[Arrays] = [session.run(None, name_inputs(session, arrays)) for arrays in input_sets]
    except Exception as error:
        raise SuiteError(f"the model fails on its inputs (give your own with the key `inputs`): {error}") from error
    for outputs in references:
        for value, array in zip(session.get_outputs(), outputs, strict=True):
            # Any backend that gave NaN would pass against such a reference.
            if array.size and np.isnan(array).all():
                raise SuiteError(f"output {value.name!r} is all NaN; give inputs that suit it with the key `inputs`")
    return references
