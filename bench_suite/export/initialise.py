"""Give an untrained module weights whose statistics alone keep its activations healthy.

A library's initial weights won't do. Their zero biases and unit scales let the exporter drop or merge tensors that
a trained model has, and their activations fade or explode in evaluation mode.
"""

from functools import partial
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from bench_suite.export.example import Example

# How far biases are from 0 and norm scales from 1. Much more, and constants drown the input within 50 layers.
SPREAD = 0.1
# Other layers get 1. At that size attention averages all tokens into one, which hides faults in later layers.
RESIDUAL_RMS = 0.3


def initialise(example: Example) -> None:
    """Randomise every tensor, then scale each conv and linear layer to a set output size, in one forward pass."""
    module = example.module.eval()
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                is_scale = tensor.ndim == 1 and name.endswith(("weight", "running_var"))
                tensor.normal_(1.0 if is_scale else 0.0, SPREAD)
        for layer in module.modules():
            if isinstance(layer, torch.nn.RNNBase):  # at a larger gain, rounding errors grow from step to step
                for matrix in (tensor for tensor in layer.parameters() if tensor.ndim == 2):
                    matrix.normal_(0, matrix.shape[1] ** -0.5)
        hooks = [
            layer.register_forward_hook(
                partial(_rescale, RESIDUAL_RMS if name.endswith(example.residual_layers) else 1)
            )
            for name, layer in module.named_modules()
            if isinstance(layer, torch.nn.modules.conv._ConvNd | torch.nn.Linear | Conv1D)
        ]
        module(**example.inputs)
    for hook in hooks:
        hook.remove()


def _rescale(rms: float, layer: Any, arguments: tuple[Any, ...], output: Any) -> Any:
    # Only the size is set. Centring each channel, as batch norm does, makes a random network amplify rounding errors.
    layer.weight *= rms / output.square().mean().sqrt()
    return layer.forward(*arguments)
