"""The named choices of a schedule. Each is declared where it is made, with the cost model's answer as its default."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from compiler.ir.graph import Shape

# Every name is listed, so that a misspelt one can be refused in a record or an option.
FAMILIES = ("matmul", "conv", "stencil", "attention")
ChoiceName = Literal["winograd", "filter_parts", "paired", "strassen", "prefetch"]
SplitName = Literal["rows", "columns", "depth", "tiles", "lines", "pixels", "queries"]
Setting = bool | int | str | Shape
Settings = Mapping[str, Setting]
_Option = TypeVar("_Option", bound=bool | int | str)


@dataclass(frozen=True)
class TuningTask:
    """What a schedule is chosen for. Settings may carry over to another shape of the same family and form."""

    family: str
    form: str  # such as the dtypes and the window
    shape: Shape


@dataclass(frozen=True)
class Choice:
    options: tuple[Setting, ...]
    value: Setting


@dataclass(frozen=True)
class Split:
    """An axis in parts. Only the inner factors are listed, the innermost last: the outermost is the rest."""

    extent: int
    most: Shape  # for each inner factor
    value: Shape


@dataclass
class Knobs:
    """What a knob offers, and its default, may depend on earlier ones. A setting that does not fit is passed over."""

    settings: Settings = field(default_factory=dict)
    declared: dict[str, Choice | Split] = field(default_factory=dict)

    def choose(self, name: ChoiceName, options: Iterable[_Option], default: _Option) -> _Option:
        offered = tuple(options)
        value = next((option for option in offered if option == self.settings.get(name)), default)
        if len(offered) > 1:
            self.declared[name] = Choice(offered, value)
        return value

    def split(self, name: SplitName, extent: int, default: Shape, most: Shape) -> Shape:
        wanted = self.settings.get(name)
        if not isinstance(wanted, tuple) or len(wanted) != len(most):
            wanted = default
        value = wanted if all(1 <= factor <= limit for factor, limit in zip(wanted, most, strict=True)) else default
        self.declared[name] = Split(extent, most, value)
        return value


Tuning = Callable[[TuningTask], Settings]


def untuned(task: TuningTask) -> Settings:
    return {}


@dataclass(frozen=True)
class Decision:
    task: TuningTask
    knobs: Knobs

    @staticmethod
    def of(task: TuningTask, tuning: Tuning) -> "Decision":
        return Decision(task, Knobs(tuning(task)))
