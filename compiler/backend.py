"""The `onnx.backend` API, with the optional hooks that let perfbot name the cause of a change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx.backend.base import BackendRep

from compiler.errors import UnsupportedError
from compiler.frontend.model_file import ModelSource
from compiler.ir.graph import Array
from compiler.model import CompiledModel, compile
from compiler.runtime.executable import KernelProfile

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array


def _listed(inputs: Inputs) -> Mapping[str, ArrayLike] | Sequence[ArrayLike]:
    return [inputs] if isinstance(inputs, np.ndarray) else inputs


class PreparedModel(BackendRep):
    def __init__(self, model: CompiledModel) -> None:
        self.model = model

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Array, ...]:
        return tuple(self.model.run(_listed(inputs)))

    def profile(self, inputs: Inputs) -> list[KernelProfile]:
        return self.model.profile(_listed(inputs))

    def pass_counts(self) -> dict[str, int]:
        return self.model.pass_counts()


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: ModelSource, device: str = "CPU", **options: Any) -> PreparedModel:
    """Takes the options of `compiler.compile`."""
    if not supports_device(device):
        raise UnsupportedError(f"the device {device!r} is not supported; onnx86 runs on the CPU")
    return PreparedModel(compile(model, **options))


def run_model(model: ModelSource, inputs: Inputs, device: str = "CPU", **options: Any) -> tuple[Array, ...]:
    return prepare(model, device, **options).run(inputs)


def passes() -> list[str]:
    """The names that `disable` takes."""
    from compiler.passes import OPTIONAL

    return list(OPTIONAL)
