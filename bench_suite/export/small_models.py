"""Architectures that are a few lines each."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn

from bench_suite.export.example import EXAMPLE_BATCH, Example


def _perceptron(*widths: int) -> Any:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))


class _WordModel(nn.Module):
    def __init__(self, cell: str, vocabulary: int, width: int) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.rnn = getattr(nn, cell)(width, width, num_layers=2, batch_first=True)

    def forward(self, words: Any) -> Any:
        return self.decoder(self.rnn(self.encoder(words))[0])


def word_model(cell: str) -> Example:
    """Two layers of 200 over 35 words, with WikiText-2's vocabulary."""
    return Example(_WordModel(cell, 33278, 200), {"words": torch.randint(33278, (EXAMPLE_BATCH, 35))}, ["logits"])


class _Recommender(nn.Module):
    def __init__(self, tables: int, rows: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, 128) for _ in range(tables))
        self.pairs = torch.tril_indices(tables + 1, tables + 1, -1)
        self.bottom = _perceptron(13, 512, 256, 128)
        self.top, self.score = _perceptron(128 + self.pairs.shape[1], 1024, 1024, 512, 256), nn.Linear(256, 1)

    def forward(self, dense: Any, categories: Any) -> Any:
        summary = self.bottom(dense)
        features = torch.stack([summary, *(table(categories[:, at]) for at, table in enumerate(self.tables))], 1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return torch.sigmoid(self.score(self.top(torch.cat([summary, products], 1))))


def recommender(table_rows: int) -> Example:
    """DLRM with the widths that are used for Criteo's terabyte of clicks."""
    inputs = {"dense": torch.randn(EXAMPLE_BATCH, 13), "categories": torch.randint(table_rows, (EXAMPLE_BATCH, 26))}
    return Example(_Recommender(26, table_rows), inputs, ["click"])


class _Upscaler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU())
        self.coarse = nn.Sequential(
            nn.AvgPool2d(2), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(32, 16, 2, 2), nn.ReLU()
        )
        self.leave = nn.Sequential(nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: Any) -> Any:
        fine = self.enter(x)
        detail = self.leave(torch.cat([fine, self.coarse(fine)], 1))
        return detail + nn.functional.interpolate(x, scale_factor=2, mode="bilinear")


def upscaler() -> Example:
    return Example(_Upscaler(), {"x": torch.randn(EXAMPLE_BATCH, 3, 540, 960)}, ["frame"])


class _Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body, self.actions, self.value = _perceptron(64, 128, 128), nn.Linear(128, 16), nn.Linear(128, 1)

    def forward(self, observation: Any) -> Any:
        features = self.body(observation)
        return torch.softmax(self.actions(features), -1), self.value(features)


def policy() -> Example:
    return Example(_Policy(), {"observation": torch.randn(EXAMPLE_BATCH, 64)}, ["actions", "value"])
