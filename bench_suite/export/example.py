"""What the exporter needs to know about an architecture."""

from dataclasses import dataclass
from typing import Any

# torch.export treats a dim of size 1 as fixed.
EXAMPLE_BATCH = 2


@dataclass(frozen=True)
class Example:
    """A torch module, and keyword arguments for its `forward` with the batch on axis 0."""

    module: Any
    inputs: dict[str, Any]
    output_names: list[str]
    # How the names end of a transformer's layers that write into its residual stream.
    residual_layers: tuple[str, ...] = ()
