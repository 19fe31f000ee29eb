"""BERT as TensorFlow graphs have it: two-dimensional matmuls, and layer norm and GELU in elementary ops."""

import math
from typing import Any

import torch
from torch import nn

from bench_suite.export.example import EXAMPLE_BATCH, Example
from bench_suite.export.language import text_inputs

_VOCABULARY, _TOKENS, _WIDTH, _HEADS, _LAYERS = 30522, 128, 768, 12, 12


class _Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(_WIDTH)), nn.Parameter(torch.zeros(_WIDTH))

    def forward(self, x: Any) -> Any:
        mean = x.mean(-1, keepdim=True)
        centred = x - mean
        factor = torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-12) * self.weight
        return x * factor + (self.bias - mean * factor)


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.attention_output = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.intermediate, self.output = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)
        self.attention_norm, self.output_norm = _Norm(), _Norm()

    def forward(self, x: Any, mask: Any) -> Any:
        size = _WIDTH // _HEADS
        queries, keys, values = (
            layer(x).reshape(-1, _TOKENS, _HEADS, size).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        weights = torch.softmax(queries @ keys.transpose(2, 3) * size**-0.5 + mask, -1)
        x = self.attention_norm(x + self.attention_output((weights @ values).transpose(1, 2).reshape(-1, _WIDTH)))
        wide = self.intermediate(x)
        gelu = wide * (0.5 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))))
        return self.output_norm(x + self.output(gelu))


class _Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.segments = nn.Embedding(_VOCABULARY, _WIDTH), nn.Embedding(2, _WIDTH)
        self.positions, self.norm = nn.Parameter(torch.zeros(_TOKENS, _WIDTH)), _Norm()
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.pooler, self.classifier = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 2)

    def forward(self, input_ids: Any, attention_mask: Any, segment_ids: Any) -> Any:
        x = self.norm(self.words(input_ids) + self.segments(segment_ids) + self.positions).reshape(-1, _WIDTH)
        mask = (1 - attention_mask[:, None, None, :].float()) * -10000
        for layer in self.layers:
            x = layer(x, mask)
        pooled = torch.tanh(self.pooler(x.reshape(-1, _TOKENS, _WIDTH)[:, 0]))
        return torch.softmax(self.classifier(pooled), -1), pooled


def spelled_bert() -> Example:
    inputs = text_inputs(_VOCABULARY, _TOKENS) | {"segment_ids": torch.randint(2, (EXAMPLE_BATCH, _TOKENS))}
    return Example(_Bert(), inputs, ["probabilities", "pooled"], residual_layers=("output",))
