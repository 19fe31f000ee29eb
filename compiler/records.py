"""What tuning has found, and which of it applies to a task."""

import math
import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Self, get_args

import llvmlite.binding as llvm
from pydantic import BaseModel, BeforeValidator, PositiveInt, model_validator

from compiler.errors import InputError, unknown_name
from compiler.files import LINES_SIZE_LIMIT, LINES_VERSION, Line, cache_folder, read_lines, replacing
from compiler.kernels.knobs import FAMILIES, ChoiceName, Setting, Settings, SplitName, TuningTask
from compiler.target import TARGETS, Precision, Target


def _as_setting(value: object) -> Setting:
    if isinstance(value, bool | int | str):
        return value
    if isinstance(value, list | tuple) and all(isinstance(factor, int) and factor > 0 for factor in value):
        return tuple(value)
    raise ValueError("expected a boolean, a whole number, a string, or a list of factors from 1 up")


StoredSettings = dict[str, Annotated[Setting, BeforeValidator(_as_setting)]]

_PLAIN_NAME = re.compile(r"[][a-z0-9_-]+(,? [][a-z0-9_-]+)*")
_NAMES = {
    "target": [target.name for target in TARGETS],
    "precision": get_args(Precision),
    "family": FAMILIES,
    "knob": get_args(ChoiceName) + get_args(SplitName),
}
_FARTHEST = 2.0  # doublings, over all axes together


class MachineKey(BaseModel, frozen=True):
    cpu: str
    target: str
    threads: PositiveInt
    precision: str

    @staticmethod
    def running(target: Target, threads: int, precision: str) -> "MachineKey":
        return MachineKey(cpu=llvm.get_host_cpu_name(), target=target.name, threads=threads, precision=precision)


class Record(Line, frozen=True):
    machine: MachineKey
    task: TuningTask
    settings: StoredSettings  # the cost model sets the other knobs

    @model_validator(mode="after")
    def _names_are_as_meant(self) -> Self:
        """Or the record would silently apply to nothing. A name unlike any of ours may be another release's."""
        machine, task = self.machine, self.task
        texts = [value for value in self.settings.values() if isinstance(value, str)]
        for name in machine.cpu, machine.target, machine.precision, task.family, task.form, *self.settings, *texts:
            if not _PLAIN_NAME.fullmatch(name):
                raise ValueError(f"{name!a} is empty or holds a capital, a stray mark or a character outside ASCII")
        named = {
            "target": [machine.target],
            "precision": [machine.precision],
            "family": [task.family],
            "knob": list(self.settings),
        }
        for kind, valid in _NAMES.items():
            for name in named[kind]:
                if name not in valid and get_close_matches(name, valid, cutoff=0.75):
                    raise ValueError(unknown_name(kind, name, valid))
        return self


def distance(first: TuningTask, second: TuningTask) -> float:
    """How many doublings lie between two shapes."""
    if (first.family, first.form, len(first.shape)) != (second.family, second.form, len(second.shape)):
        return math.inf
    return sum(abs(math.log2(max(a, 1)) - math.log2(max(b, 1))) for a, b in zip(first.shape, second.shape, strict=True))


@dataclass(frozen=True)
class Records:
    """Those for one machine."""

    machine: MachineKey
    found: dict[TuningTask, Settings]
    _nearest: dict[TuningTask, TuningTask | None] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def key(self) -> str:
        return repr(sorted(repr((task, sorted(settings.items()))) for task, settings in self.found.items()))

    def source(self, task: TuningTask) -> TuningTask | None:
        """The task whose record applies: this one, or else the nearest. None stands for the cost model."""
        if task in self.found:
            return task
        if task not in self._nearest:
            near = (other for other in self.found if distance(task, other) <= _FARTHEST)
            self._nearest[task] = min(near, key=lambda other: (distance(task, other), other.shape), default=None)
        return self._nearest[task]

    def settings(self, task: TuningTask) -> Settings:
        source = self.source(task)
        return self.found[source] if source else {}


def records_path(given: Path | None) -> Path:
    return given or cache_folder() / "records.jsonl"


def read_records(given: Path | None, machine: MachineKey) -> Records:
    """Of two records for one task, the later holds. Only the default file may be missing."""
    try:
        path = records_path(given)
    except FileNotFoundError:
        return Records(machine, {})
    lines = read_lines(path, Record) if given or os.path.exists(path) else ()  # noqa: PTH110 (also if it is out of reach)
    return Records(machine, {record.task: record.settings for _, record in lines if record.machine == machine})


def write_records(given: Path | None, records: Records) -> None:
    """All or none of them replace those for the same tasks. Other lines stay as they are."""
    from filelock import FileLock

    path = records_path(given).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "records.lock"):
        lines = [
            text
            for text, old in (read_lines(path, Record) if path.exists() else ())
            if not (old.machine == records.machine and old.task in records.found)
        ]
        lines += (
            Record(version=LINES_VERSION, machine=records.machine, task=task, settings=dict(settings)).model_dump_json()
            for task, settings in records.found.items()
        )
        data = "".join(f"{line}\n" for line in lines).encode()
        if len(data) > LINES_SIZE_LIMIT:
            raise InputError(
                f"{path} would grow past the limit of {LINES_SIZE_LIMIT >> 20} MiB; pass another --records"
            )
        with replacing(path) as file:
            file.write(data)
