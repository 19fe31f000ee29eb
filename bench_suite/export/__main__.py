"""`python -m bench_suite.export NAME…`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bench_suite.errors import suggest
from bench_suite.onnx_files import save_model
from bench_suite.skeleton import strip_weights, write_skeleton
from bench_suite.sources import SKELETON_SUFFIX, SKELETONS

EXPORT_EXTRA = ("diffusers", "onnxscript", "timm", "torch", "torchvision", "transformers")


def main(
    names: Annotated[list[str], typer.Argument(help="Architectures, as in `zoo:NAME`.")],
    pretrained: Annotated[
        Path | None, typer.Option(help="Write whole models with published weights to this folder.")
    ] = None,
) -> None:
    """Export architectures from torch, and write their skeletons into the zoo."""
    if missing := [package for package in EXPORT_EXTRA if not find_spec(package)]:
        raise typer.BadParameter(f"exporting needs {', '.join(missing)}: pip install -e '.[export]'")
    import torch

    from bench_suite.export.architectures import ARCHITECTURES
    from bench_suite.export.initialise import initialise
    from bench_suite.export.pretrained import PRETRAINED
    from bench_suite.export.torch_export import export_example

    known = PRETRAINED if pretrained else ARCHITECTURES
    for name in names:
        if name not in known:
            raise typer.BadParameter(f"no architecture {name!r}; {suggest(name, known)}")
    for name in names:
        torch.manual_seed(0)
        example = known[name]()
        if pretrained:
            pretrained.mkdir(parents=True, exist_ok=True)
            save_model(model := export_example(example), path := pretrained / f"{name}.onnx")
        else:
            initialise(example)
            strip_weights(model := export_example(example))
            write_skeleton(model, path := SKELETONS / f"{name}{SKELETON_SUFFIX}")
        print(f"{path}: {len(model.graph.node)} nodes, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    typer.run(main)
