"""A one-stage detector with the layers and widths of YOLOv5s, which no permissively licensed library has."""

from typing import Any

import torch
from torch import nn

from bench_suite.export.example import EXAMPLE_BATCH, Example

_SIZE, _ANCHORS, _PER_ANCHOR = 640, 3, 85


def _conv(before: int, after: int, size: int = 1, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False), nn.BatchNorm2d(after), nn.SiLU()
    )


class _CrossStage(nn.Module):
    def __init__(self, before: int, after: int, depth: int = 1, is_residual: bool = True) -> None:
        super().__init__()
        half, self.is_residual = after // 2, is_residual
        self.enter, self.bypass, self.join = _conv(before, half), _conv(before, half), _conv(after, after)
        self.blocks = nn.ModuleList(nn.Sequential(_conv(half, half), _conv(half, half, 3)) for _ in range(depth))

    def forward(self, x: Any) -> Any:
        deep = self.enter(x)
        for block in self.blocks:
            deep = deep + block(deep) if self.is_residual else block(deep)
        return self.join(torch.cat([deep, self.bypass(x)], 1))


class _PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.join = _conv(width, width // 2), _conv(2 * width, width)

    def forward(self, x: Any) -> Any:
        levels = [self.enter(x)]
        for _ in range(3):
            levels.append(nn.functional.max_pool2d(levels[-1], 5, 1, 2))
        return self.join(torch.cat(levels, 1))


class _Head(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.conv = stride, nn.Conv2d(width, _ANCHORS * _PER_ANCHOR, 1)
        cells = torch.arange(_SIZE // stride, dtype=torch.float32)
        self.grid = torch.stack(torch.meshgrid(cells, cells, indexing="xy"), -1) - 0.5
        self.anchors = torch.tensor([[1.5, 2], [2, 4], [4, 3]]).reshape(_ANCHORS, 1, 1, 2) * stride

    def forward(self, x: Any) -> Any:
        batch, _, height, width = x.shape
        cells = self.conv(x).reshape(batch, _ANCHORS, _PER_ANCHOR, height, width).permute(0, 1, 3, 4, 2).sigmoid()
        centre, size, scores = cells.split([2, 2, _PER_ANCHOR - 4], -1)
        boxes = [(centre * 2 + self.grid) * self.stride, (size * 2) ** 2 * self.anchors, scores]
        return torch.cat(boxes, -1).reshape(batch, -1, _PER_ANCHOR)


class _Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_conv(3, 32, 6, 2), _conv(32, 64, 3, 2), _CrossStage(64, 64))
        self.fine = nn.Sequential(_conv(64, 128, 3, 2), _CrossStage(128, 128, 2))
        self.middle = nn.Sequential(_conv(128, 256, 3, 2), _CrossStage(256, 256, 3))
        self.coarse = nn.Sequential(_conv(256, 512, 3, 2), _CrossStage(512, 512), _PoolPyramid(512), _conv(512, 256))
        self.up_middle = nn.Sequential(_CrossStage(512, 256, is_residual=False), _conv(256, 128))
        self.up_fine = _CrossStage(256, 128, is_residual=False)
        self.shrink_fine, self.down_middle = _conv(128, 128, 3, 2), _CrossStage(256, 256, is_residual=False)
        self.shrink_middle, self.down_coarse = _conv(256, 256, 3, 2), _CrossStage(512, 512, is_residual=False)
        self.heads = nn.ModuleList(_Head(16 * stride, stride) for stride in (8, 16, 32))

    def forward(self, x: Any) -> Any:
        fine = self.fine(self.stem(x))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up_middle(torch.cat([nn.functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.up_fine(torch.cat([nn.functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.down_middle(torch.cat([self.shrink_fine(fine), middle], 1))
        coarse = self.down_coarse(torch.cat([self.shrink_middle(middle), coarse], 1))
        return torch.cat([head(level) for head, level in zip(self.heads, (fine, middle, coarse), strict=True)], 1)


def detector() -> Example:
    return Example(_Detector(), {"x": torch.randn(EXAMPLE_BATCH, 3, _SIZE, _SIZE)}, ["boxes"])
