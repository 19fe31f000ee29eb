"""The zoo's architectures. To add one, add a line to `ARCHITECTURES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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


def image_classifier(name: str, size: int, **options: object) -> Example:
    import torch
    import torchvision

    module = torchvision.models.get_model(name, weights=None, **options)
    return Example(module, {"x": torch.randn(EXAMPLE_BATCH, 3, size, size)}, ["logits"])


def bert(tokens: int, **options: object) -> Example:
    import torch
    import transformers

    config = transformers.BertConfig(**options)
    shape = (EXAMPLE_BATCH, tokens)
    mask = torch.ones(shape, dtype=torch.int64)
    mask[0, tokens // 2 :] = 0
    inputs = {
        "input_ids": torch.randint(config.vocab_size, shape),
        "attention_mask": mask,
        "token_type_ids": torch.randint(config.type_vocab_size, shape),
    }
    outputs = ["last_hidden_state", "pooler_output"]
    return Example(transformers.BertModel(config), inputs, outputs, residual_layers=("output.dense",))


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "resnet50": partial(image_classifier, "resnet50", 224),
    "inceptionv3": partial(image_classifier, "inception_v3", 299, aux_logits=False, init_weights=False),
    "mobilenetv2": partial(image_classifier, "mobilenet_v2", 224),
    "bert-base": partial(bert, tokens=128),
}
