"""Image models from torchvision, timm and diffusers."""

from typing import Any

import diffusers
import timm
import torch
import torchvision

from bench_suite.export.example import EXAMPLE_BATCH, Example


def _classifier(module: Any, size: int) -> Example:
    return Example(module, {"x": torch.randn(EXAMPLE_BATCH, 3, size, size)}, ["logits"])


def from_torchvision(name: str, size: int = 224, **options: object) -> Example:
    return _classifier(torchvision.models.get_model(name, weights=None, **options), size)


def from_timm(name: str, size: int = 224) -> Example:
    return _classifier(timm.create_model(name), size)


def resnet50v1() -> Example:
    """The original strides in a block's first 1×1 conv, where torchvision's strides in its 3×3."""
    example = from_torchvision("resnet50")
    for stage in example.module.layer2, example.module.layer3, example.module.layer4:
        stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
    return example


def diffusion_unet() -> Example:
    """Stable Diffusion 1's widths, with two of its four levels, one block in each, and a 32×32 latent."""
    module = diffusers.UNet2DConditionModel(
        block_out_channels=(320, 640),
        down_block_types=("CrossAttnDownBlock2D",) * 2,
        up_block_types=("CrossAttnUpBlock2D",) * 2,
        layers_per_block=1,
        cross_attention_dim=768,
    )
    inputs = {
        "sample": torch.randn(EXAMPLE_BATCH, 4, 32, 32),
        "timestep": torch.randn(EXAMPLE_BATCH),
        "encoder_hidden_states": torch.randn(EXAMPLE_BATCH, 77, 768),
    }
    return Example(module, inputs, ["noise"], residual_layers=("to_out.0", "ff.net.2", "conv2"))
