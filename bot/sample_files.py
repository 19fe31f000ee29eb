"""Samples as files."""

import os
import re
from pathlib import Path

from bot.documents import parse_document, read_document
from bot.errors import InputError
from bot.files import is_stream, write_whole
from bot.samples import Samples


def read_samples(path: Path) -> Samples:
    return parse_samples(read_document(path, str(path)), str(path))


def parse_samples(data: bytes, label: str) -> Samples:
    if re.match(rb'\{\s*"verdict"', data):
        raise InputError(f"{label} is a report from `--format json`, and samples come from `--save`")
    return parse_document(data, Samples, label, "does not hold perfbot samples")


def check_writable(path: Path) -> None:
    """Before minutes of measuring, not after."""
    if is_stream(path):
        return
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot save to {path}: name a file in a folder that exists and can be written to")


def write_samples(samples: Samples, path: Path) -> None:
    write_whole(path, samples.model_dump_json().encode())
