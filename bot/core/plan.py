"""The plan of a report: fixed before anything is measured, and repeated in every shard."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from bench_suite.suites import MAX_ROWS
from bench_suite.values import MAX_NAME, MAX_OPTIONS

ADDED_SUFFIX = " (PR)"  # of a row that the head adds or edits; no name in a suite can end like this

Goal = Literal["verdict", "ratio"]
Role = Literal["base", "head"]
ROLES: tuple[Role, Role] = ("base", "head")

Key = TypeVar("Key")
Item = TypeVar("Item")
# Left alone, pydantic keeps an error for every bad item, and a few megabytes of those fill the memory.
Items = Annotated[list[Item], Field(fail_fast=True)]
Keyed = Annotated[dict[Key, Item], Field(fail_fast=True)]

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Options = Annotated[Keyed[Name, JsonValue], Field(max_length=MAX_OPTIONS)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Count = Annotated[int, Field(ge=1, le=10**9)]
ALIASED = ConfigDict(validate_by_name=True, serialize_by_alias=True)  # an alias is a field's name in stored JSON


class Record(BaseModel):
    """A part of the stored document. Unknown fields are ignored, so that a later release can add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Side(Record):
    """A build, a backend and its options. A peer has no commit: it runs from the bot's own environment."""

    backend: Name
    commit: Sha | None = None
    edited: bool = False  # the working tree, with changes on top of the commit
    source_digest: Name | None = None
    options: Options = Field(default_factory=dict)  # from the config; a row's options win over these
    overrides: Options = Field(default_factory=dict)  # from the command; these win over a row's
    planted: Annotated[float, Field(ge=0, le=1)] = 0.0  # `calibrate` makes every call longer by this share


class PlannedRow(Record):
    name: Name
    batch: Count
    threads: Count
    precision: Name
    tolerance: Annotated[float, Field(ge=0)]


class Plan(Record):
    base: Side
    head: Side
    merged: Annotated[Items[Sha], Field(max_length=3)] = Field(default_factory=list)  # in order, to make the head
    suite: Annotated[str, Field(max_length=4096)]
    models: Annotated[Items[str], Field(max_length=MAX_ROWS)] = Field(default_factory=list)  # what chose the rows
    rows: Annotated[Items[PlannedRow], Field(min_length=1, max_length=MAX_ROWS)]
    # A verdict stops once a change is shown or excluded; a ratio stops once it is known to within the resolution.
    goal: Goal = "verdict"
    explain: bool = True  # look for the causes of changes
    profile: bool = False  # list the kernels of unchanged rows too
    resolution: Annotated[float, Field(ge=0.001, le=0.5)]
    false_alarm_rate: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.01
    shards: Annotated[int, Field(ge=1, le=MAX_ROWS)] = 1
    seconds_per_shard: Annotated[float, Field(gt=0)]

    @model_validator(mode="after")
    def _rows_are_distinct(self) -> Self:
        if len({row.name for row in self.rows}) < len(self.rows):
            raise ValueError("two rows have the same name")
        return self

    def side(self, role: Role) -> Side:
        return self.base if role == "base" else self.head

    def row(self, name: str) -> PlannedRow:
        return next(row for row in self.rows if row.name == name)

    def rows_of(self, shard: int) -> list[PlannedRow]:
        return self.rows[shard - 1 :: self.shards]
