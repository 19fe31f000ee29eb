"""The one stored document: a plan and what was measured for it. It is read as untrusted data."""

from collections.abc import Mapping
from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from bench_suite.suites import MAX_ROWS
from bot.core.plan import ROLES, Count, Item, Items, Keyed, Name, Plan, Record, Role

MAX_LAUNCHES = 200
MAX_MESSAGE = 500
MAX_LOG = 4000
MAX_KERNELS = 20_000
MAX_PASSES = 1000
MAX_OUTPUTS = 1000
MAX_POINTERS = 100
UNCOMPARABLE: Final = 1e30  # JSON has no infinity: the error of an output with the wrong shape, type or NaNs
OPENING = b'{"format":"perfbot-samples"'

Nanoseconds = Annotated[int, Field(ge=1, le=10**14)]
Turn = Annotated[Items[Nanoseconds], Field(min_length=1, max_length=1000)]
Seconds = Annotated[float, Field(ge=0, le=1e8)]
Bytes = Annotated[int, Field(ge=0, le=2**60)]
Growth = Annotated[float, Field(ge=0, le=2**60)]  # for one call
Error = Annotated[float, Field(ge=0, le=UNCOMPARABLE)]
Firings = Annotated[int, Field(ge=0, le=10**15)]
Shares = Annotated[Items[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1, max_length=100)]
ByOutput = Annotated[Keyed[Name, Item], Field(max_length=MAX_OUTPUTS)]
Overwritten = Literal["inputs", "outputs"]
Stage = Literal["build", "compile", "run"]


class Failure(Record):
    stage: Stage
    message: Annotated[str, Field(max_length=MAX_MESSAGE)]
    log: Annotated[str, Field(max_length=MAX_LOG)] = ""


class OutputCheck(Record):
    """The worst that any call of a launch returned."""

    error: Error
    output: Name
    variation: Error = 0.0  # between two calls on the same input
    stale: bool = False  # a call returned the answer to another input
    by_output: ByOutput[Error] = Field(default_factory=dict)  # if there are several
    wrong_shares: ByOutput[Shares] = Field(default_factory=dict)  # of the outputs that are out of tolerance
    from_base: ByOutput[Error] = Field(default_factory=dict)  # of the head's outputs that differ from the base's
    overwrites: Items[Overwritten] = Field(default_factory=list)  # a call's inputs, or what an earlier call returned
    random: Annotated[Items[Name], Field(max_length=MAX_OUTPUTS)] = Field(default_factory=list)  # outputs, by name
    one_input_set: bool = False  # or all have the same answer, so a stale answer looks right


class SideRun(Record):
    """One worker process, from start to exit."""

    turns: Annotated[Items[Turn], Field(min_length=1, max_length=1000)]  # the time of each call, turn by turn
    check: OutputCheck
    compile_seconds: Seconds  # with whatever the first call took beyond a later one
    peak_bytes: Bytes
    running_bytes: Bytes | None = None  # the peak after the first calls
    leaked_bytes: Growth | None = None
    leaked_handles: Growth | None = None  # descriptors and threads
    busy_children: Annotated[int, Field(ge=0, le=10**9)] | None = None  # processes that run between calls
    kernels: Annotated[int, Field(ge=0, le=10**9)] | None = None


class Launch(Record):
    """A fresh pair of processes. Only one side is there if the other failed."""

    runs: Keyed[Role, SideRun]
    seconds: Seconds
    recompiled: bool = False  # it began with empty compile caches, as a row's first launch does

    @property
    def paired(self) -> bool:
        return len(self.runs) == len(ROLES)

    @model_validator(mode="after")
    def _turns_pair_up(self) -> Self:
        if len({tuple(map(len, run.turns)) for run in self.runs.values()}) > 1:
            raise ValueError("the two sides made different numbers of calls")
        return self


class Kernel(Record):
    name: Name
    kind: Name
    nodes: Annotated[Items[Name], Field(max_length=MAX_KERNELS)]
    seconds: Annotated[Items[Seconds], Field(min_length=1, max_length=20)]  # in each launch of the profile


class Profile(Record):
    """What one side's optional hooks gave. None stands for a hook that it lacks."""

    kernels: Annotated[Items[Kernel], Field(max_length=MAX_KERNELS)] | None = None
    pass_counts: Annotated[Keyed[Name, Firings], Field(max_length=MAX_PASSES)] | None = None
    passes: Annotated[Items[Name], Field(max_length=MAX_PASSES)] | None = None
    failure: Failure | None = None


class Trial(Record):
    """The head, run with some passes disabled."""

    disabled: Annotated[Items[Name], Field(min_length=1, max_length=MAX_PASSES)]
    check: OutputCheck | None  # None if it failed


class WrongNode(Record):
    """The earliest ONNX node found at which the head's values stray and the base's don't."""

    name: Name
    op: Name
    error: Error
    inputs_are_right: bool  # so the fault is in this very node


class Diagnosis(Record):
    """The search for a change's cause. It never feeds the verdict."""

    profiles: Keyed[Role, Profile]
    trials: Annotated[Items[Trial], Field(max_length=3 * MAX_PASSES)] = Field(default_factory=list)
    traced: bool = False
    wrong_node: WrongNode | None = None
    seconds: Seconds = 0.0


class RowSamples(Record):
    name: Name
    model_digest: Name | None = None
    launches: Annotated[Items[Launch], Field(max_length=MAX_LAUNCHES)] = Field(default_factory=list)
    failures: Keyed[Role, Failure] = Field(default_factory=dict)  # of the sides that are given up on
    flaky: Keyed[Role, Failure] = Field(default_factory=dict)  # of the sides that have failed only once
    skipped: bool = False  # it needs more cores than the machine has
    inquiry: Diagnosis | None = None

    def runs(self, role: Role) -> list[SideRun]:
        return [launch.runs[role] for launch in self.launches if role in launch.runs]

    def with_launch(self, launch: Launch, failures: Mapping[Role, Failure]) -> Self:
        """A side is given up on when it fails for the second time."""
        again = {role: failure for role, failure in failures.items() if role in self.flaky}
        once = {role: failure for role, failure in {**self.flaky, **failures}.items() if role not in again}
        launches = [*self.launches, launch]
        return self.model_copy(update={"launches": launches, "failures": self.failures | again, "flaky": once})


class BuildRecord(Record):
    dependencies: Annotated[Keyed[Name, Name], Field(max_length=5000)] = Field(default_factory=dict)


class Machine(Record):
    cpu: Name
    cores: Count


class Samples(Record):
    format: Literal["perfbot-samples"] = "perfbot-samples"
    version: Literal[1] = 1
    plan: Plan
    shard: Count = 1
    machine: Machine
    builds: Keyed[Role, BuildRecord] = Field(default_factory=dict)
    rows: Annotated[Items[RowSamples], Field(max_length=MAX_ROWS)]
    seconds: Seconds = 0.0
    earlier_machines: Annotated[Items[Machine], Field(max_length=100)] = Field(default_factory=list)  # began the shard
    lfs_pointers: Annotated[Items[Name], Field(max_length=MAX_POINTERS)] = Field(default_factory=list)  # on both sides

    def row(self, name: str) -> RowSamples:
        return next(row for row in self.rows if row.name == name)

    def with_row(self, changed: RowSamples) -> Self:
        return self.model_copy(update={"rows": [changed if row.name == changed.name else row for row in self.rows]})

    def resuming(self, earlier: "Samples") -> Self:
        """With the rows that an attempt at the same plan has measured."""
        kept = {row.name: row for row in earlier.rows if row.launches} if earlier.plan == self.plan else {}
        rows = [row if row.skipped or row.failures else kept.get(row.name, row) for row in self.rows]
        machines = dict.fromkeys([*earlier.earlier_machines, earlier.machine] if kept else [])
        return self.model_copy(update={"rows": rows, "earlier_machines": [*machines]})
