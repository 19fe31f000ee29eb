"""Models with their published weights, for accuracy work on real outliers."""

from collections.abc import Callable

import timm
import transformers

from bench_suite.export import language, vision
from bench_suite.export.example import Example


def _with_weights(example: Example, published: object) -> Example:
    return Example(published, example.inputs, example.output_names)


def _whisper_encoder() -> Example:
    return _with_weights(
        language.whisper_encoder(), transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    )


def _whisper_decoder() -> Example:
    whole = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    return _with_weights(language.whisper_decoder(), language.WhisperDecoder(whole))


def _distilgpt2() -> Example:
    module = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return _with_weights(language.distilgpt2(), module)


PRETRAINED: dict[str, Callable[[], Example]] = {
    "resnet50": lambda: _with_weights(
        vision.from_timm("resnet50"), timm.create_model("resnet50.a1_in1k", pretrained=True)
    ),
    "bert-base-cased": lambda: _with_weights(
        language.bert(vocab_size=28996), transformers.BertModel.from_pretrained("google-bert/bert-base-cased")
    ),
    "distilgpt2": _distilgpt2,
    "whisper-tiny-encoder": _whisper_encoder,
    "whisper-tiny-decoder": _whisper_decoder,
}
