"""The zoo's architectures. To add one, add a line to `ARCHITECTURES`."""

from collections.abc import Callable
from functools import partial

from bench_suite.export.detector import detector
from bench_suite.export.example import Example
from bench_suite.export.language import (
    bert,
    bert_large,
    distilgpt2,
    fastchat_t5,
    tinyllama,
    whisper_decoder,
    whisper_encoder,
)
from bench_suite.export.small_models import policy, recommender, upscaler, word_model
from bench_suite.export.spelled_bert import spelled_bert
from bench_suite.export.vision import diffusion_unet, from_timm, from_torchvision, resnet50v1

ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "resnet50": partial(from_torchvision, "resnet50"),
    "resnet50v1": resnet50v1,
    "resnet50v2": partial(from_timm, "resnetv2_50"),
    "densenet121": partial(from_torchvision, "densenet121"),
    "inceptionv3": partial(from_torchvision, "inception_v3", 299, aux_logits=False, init_weights=False),
    "inceptionv4": partial(from_timm, "inception_v4", 299),
    "nasnetalarge": partial(from_timm, "nasnetalarge", 331),
    "dpn92": partial(from_timm, "dpn92"),
    "resnext101-64x4d": partial(from_torchvision, "resnext101_64x4d"),
    "resnext101-32x4d": partial(from_timm, "resnext101_32x4d"),
    "mobilenetv2": partial(from_torchvision, "mobilenet_v2"),
    "bert-base": bert,
    "bert-mrpc": partial(bert, classifies=True),
    "bert-mrpc-tf": spelled_bert,
    "bert-base-cased": partial(bert, vocab_size=28996),
    "bert-large": partial(bert_large, tokens=128),
    "bert-large-256": partial(bert_large, tokens=256),
    "distilgpt2": distilgpt2,
    "tinyllama-2layers": partial(tinyllama, layers=2),
    "fastchat-t5-1layer": partial(fastchat_t5, layers=1),
    "whisper-tiny-encoder": whisper_encoder,
    "whisper-tiny-decoder": whisper_decoder,
    "word-gru": partial(word_model, "GRU"),
    "word-lstm": partial(word_model, "LSTM"),
    "yolov5s": detector,
    "unet-2levels": diffusion_unet,
    "upscaler": upscaler,
    "dlrm-10k-rows": partial(recommender, table_rows=10_000),
    "policy": policy,
}
