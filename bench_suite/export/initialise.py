"""Give an untrained module weights whose statistics alone keep its activations healthy.

A library's initial weights won't do. Their zero biases and unit scales let the exporter drop or merge tensors that
a trained model has, and their activations fade or explode in evaluation mode.
"""

from typing import Any

import torch

from bench_suite.export.architectures import Example

# How far biases are from 0 and norm scales from 1. Much more, and constants drown the input within 50 layers.
SPREAD = 0.1
CONV_OUTPUT_RMS = 1.0
# At 1, attention outweighs the residual stream and averages all tokens into one, which hides later faults.
LINEAR_OUTPUT_RMS = 0.6


def initialise(example: Example) -> None:
    """Randomise every tensor, then scale each conv and linear layer to a set output size, in one forward pass."""
    module = example.module.eval()
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                is_scale = tensor.ndim == 1 and name.endswith(("weight", "running_var"))
                tensor.normal_(1.0 if is_scale else 0.0, SPREAD)
        layers = (torch.nn.modules.conv._ConvNd, torch.nn.Linear)
        hooks = [layer.register_forward_hook(_rescale) for layer in module.modules() if isinstance(layer, layers)]
        module(**example.inputs)
    for hook in hooks:
        hook.remove()


def _rescale(layer: Any, arguments: tuple[Any, ...], output: Any) -> Any:
    # Only the size is set. Centring each channel, as batch norm does, makes a random network amplify rounding errors.
    target = LINEAR_OUTPUT_RMS if isinstance(layer, torch.nn.Linear) else CONV_OUTPUT_RMS
    layer.weight *= target / output.square().mean().sqrt()
    return layer.forward(*arguments)
