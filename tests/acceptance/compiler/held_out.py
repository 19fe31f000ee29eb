"""Exports models that are not in the zoo, and writes a suite of them.

`python -m tests.acceptance.compiler.held_out FOLDER`.

Then race them with `perfbot peers --suite FOLDER/suite.toml`. It needs the `export` extra. Do not tune the compiler on
these: they show whether its speed carries over.
"""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
import transformers

from bench_suite.export.example import Example
from bench_suite.export.initialise import initialise
from bench_suite.export.language import text_inputs
from bench_suite.export.torch_export import export_example
from bench_suite.export.vision import from_timm, from_torchvision
from bench_suite.onnx_files import save_model

BATCHES = 1, 3, 16


def distilbert() -> Example:
    config = transformers.DistilBertConfig()
    inputs = text_inputs(config.vocab_size, 75)
    return Example(transformers.DistilBertModel(config), inputs, ["hidden"], ("out_lin", "lin2"))


def pythia_70m() -> Example:
    config = transformers.GPTNeoXConfig(
        hidden_size=512, intermediate_size=2048, num_hidden_layers=6, num_attention_heads=8, use_cache=False
    )
    inputs = text_inputs(config.vocab_size, 53)
    return Example(transformers.GPTNeoXForCausalLM(config), inputs, ["logits"], ("dense", "dense_4h_to_h"))


MODELS = {
    "resnet34_199px": lambda: from_torchvision("resnet34", 199),
    "googlenet_227px": lambda: from_torchvision("googlenet", 227, aux_logits=False, init_weights=False),
    "regnet_y_800mf_211px": lambda: from_torchvision("regnet_y_800mf", 211),
    "mnasnet_181px": lambda: from_timm("mnasnet_100", 181),
    "distilbert_75tokens": distilbert,
    "pythia_70m_53tokens": pythia_70m,
}


def write_suite(folder: Path, models: Mapping[str, Callable[[], Example]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in models.items():
        torch.manual_seed(0)
        initialise(example := make())
        save_model(export_example(example), folder / f"{name}.onnx")
    rows = (
        f'[[model]]\nname = "{name}_b{batch}"\nsource = "{name}.onnx"\nbatch = {batch}\n'
        for name in models
        for batch in BATCHES
    )
    (folder / "suite.toml").write_text("\n".join(rows))


if __name__ == "__main__":
    write_suite(Path(sys.argv[1]), MODELS)
