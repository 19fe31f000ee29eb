"""Runs torch's exporter."""

import onnx
import torch

from bench_suite.export.example import Example
from bench_suite.export.metadata import name_nodes_by_scope, remove_metadata


def export_example(example: Example) -> onnx.ModelProto:
    """With the default exporter and settings, so that the graph has the quirks that users' graphs have."""
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        example.module.eval(),
        kwargs=example.inputs,
        input_names=list(example.inputs),
        output_names=example.output_names,
        dynamic_shapes={input_name: {0: batch} for input_name in example.inputs},
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    name_nodes_by_scope(model.graph)
    remove_metadata(model)
    return model
