"""`python -m bench_suite.export NAME…`"""

from importlib.util import find_spec
from typing import Annotated

import onnx
import typer

from bench_suite.errors import suggest
from bench_suite.export.architectures import ARCHITECTURES
from bench_suite.export.metadata import name_nodes_by_scope, remove_metadata
from bench_suite.skeleton import strip_weights, write_skeleton
from bench_suite.sources import SKELETON_SUFFIX, SKELETONS

EXPORT_EXTRA = ("onnxscript", "torch", "torchvision", "transformers")


def export_architecture(name: str) -> onnx.ModelProto:
    """Export with torch's default exporter and settings, so that the graph has the quirks that users' graphs have."""
    import torch

    from bench_suite.export.initialise import initialise

    torch.manual_seed(0)
    example = ARCHITECTURES[name]()
    initialise(example)
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        example.module,
        kwargs=example.inputs,
        input_names=list(example.inputs),
        output_names=example.output_names,
        dynamic_shapes={input_name: {0: batch} for input_name in example.inputs},
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    return model


def main(names: Annotated[list[str], typer.Argument(help=", ".join(ARCHITECTURES))]) -> None:
    """Export architectures from torch, and write their skeletons into the zoo."""
    for name in names:
        if name not in ARCHITECTURES:
            raise typer.BadParameter(f"no architecture {name!r}; {suggest(name, ARCHITECTURES)}")
    if missing := [package for package in EXPORT_EXTRA if not find_spec(package)]:
        raise typer.BadParameter(f"exporting needs {', '.join(missing)}: pip install -e '.[export]'")
    for name in names:
        model = export_architecture(name)
        name_nodes_by_scope(model.graph)
        remove_metadata(model)
        strip_weights(model)
        path = SKELETONS / f"{name}{SKELETON_SUFFIX}"
        write_skeleton(model, path)
        print(f"{path}: {len(model.graph.node)} nodes, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    typer.run(main)
