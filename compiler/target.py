"""What code generation needs to know about a CPU."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import llvmlite.binding as llvm

from compiler.errors import UnsupportedError

TargetName = Literal["host", "avx512", "avx2", "generic"]
Precision = Literal["fp32", "bf16"]
CACHE_LINE = 64
_BYTE_DOT = {"avx512vnni", "avxvnni"}


def aligned(nbytes: int) -> int:
    return -(-nbytes // CACHE_LINE) * CACHE_LINE


@dataclass(frozen=True)
class Target:
    name: str
    llvm_cpu: str
    features: tuple[str, ...]
    lanes: int  # 32-bit elements in a vector register
    registers: int
    l2_bytes: int  # the smallest among server CPUs of this level, so that code does not depend on the build machine
    microarchitecture: Literal["zen", "other"] = "other"  # of this machine; it picks the figures of the cost model
    rounds_to_bfloat16: bool = False  # the operands of layers with weights, for twice the products a cycle

    @property
    def has_byte_dot(self) -> bool:
        return not _BYTE_DOT.isdisjoint(self.features)


_AVX2 = ("avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# Best first.
TARGETS = (
    Target("avx512", "x86-64-v4", _AVX512, lanes=16, registers=32, l2_bytes=1 << 20),
    Target("avx2", "x86-64-v3", _AVX2, lanes=8, registers=16, l2_bytes=1 << 19),
    Target("generic", "generic", (), lanes=4, registers=16, l2_bytes=1 << 19),
)
GENERIC = TARGETS[-1]


@cache
def missing_features(features: tuple[str, ...]) -> list[str]:
    present = llvm.get_host_cpu_features()
    return [feature for feature in features if not present.get(feature)]


def require_features(target_name: str, features: tuple[str, ...]) -> None:
    if missing := missing_features(features):
        raise UnsupportedError(f"this CPU cannot run {target_name} code: it lacks {', '.join(missing)}")


def _with_byte_dot(target: Target) -> Target:
    """VNNI, where this CPU has it at the target's width. Asking for `avx2` by name gives code for any AVX2 CPU."""
    extra = {"avx512": ("avx512vnni",), "avx2": ("avxvnni",)}.get(target.name, ())
    return target if missing_features(extra) else replace(target, features=target.features + extra)


def _with_bfloat16(target: Target) -> Target:
    """Where the CPU cannot multiply them, rounding would gain nothing."""
    extra = ("avx512bf16",)
    is_native = target.name == "avx512" and not missing_features(extra)
    return replace(target, features=target.features + extra, rounds_to_bfloat16=True) if is_native else target


def find_target(name: str, precision: str = "fp32") -> Target:
    target = next(one for one in TARGETS if one.name == name or (name == "host" and not missing_features(one.features)))
    if llvm.get_host_cpu_name().startswith("znver"):
        target = replace(target, microarchitecture="zen")
    target = _with_bfloat16(target) if precision == "bf16" else target
    return _with_byte_dot(target) if name in ("host", "avx512") else target
