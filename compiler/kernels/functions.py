"""The IR's scalar functions as vector code."""

import operator
from collections.abc import Callable, Iterable, MutableMapping
from functools import partial

from llvmlite import ir

from compiler.ir.program import Argument, Call, Literal, Program
from compiler.kernels import vector_math
from compiler.kernels.emitter import Emitter
from compiler.kernels.values import Value


def _extreme(beats: Callable[[Value, Value], Value], first: Value, second: Value) -> Value:
    """NaN wins, as in NumPy. Against a literal this is a single instruction."""
    if isinstance(second.llvm, ir.Constant):
        first, second = second, first
    result = first.where(beats(first, second), second)
    return result.where(first.equals(first), first) if first.dtype.kind == "f" else result


def _divide(dividend: Value, divisor: Value) -> Value:
    if dividend.dtype.kind == "f":
        return dividend / divisor
    # The CPU traps on x / 0 and on the lowest integer / -1. Multiplying gives 0 and -x for these.
    traps = divisor.equals(0) | divisor.equals(-1) if dividend.dtype.kind == "i" else divisor.equals(0)
    return (dividend * divisor).where(traps, dividend / divisor.where(~traps, 1))


def _intrinsic(name: str, x: Value) -> Value:
    return x.intrinsic(name)


EMITTERS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "max": partial(_extreme, operator.gt),
    "min": partial(_extreme, operator.lt),
    "neg": operator.neg,
    "abs": lambda x: x.intrinsic("fabs") if x.dtype.kind == "f" else x.where(x >= 0, -x),
    "floor": partial(_intrinsic, "floor"),
    "ceil": partial(_intrinsic, "ceil"),
    "sqrt": partial(_intrinsic, "sqrt"),
    "exp": vector_math.exp,
    "log": vector_math.log,
    "tanh": vector_math.tanh,
    "erf": vector_math.erf,
    "equal": Value.equals,
    "less": operator.lt,
    "less_equal": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "where": lambda condition, chosen, otherwise: chosen.where(condition, otherwise),
    "cast": lambda x: x,  # every step converts to its own dtype
}


def emit_steps(
    code: Emitter,
    program: Program,
    positions: Iterable[int],
    values: MutableMapping[int, Value],
    load: Callable[[int], Value],
) -> None:
    """Adds these steps to `values`. Statistics need a loop, so the caller supplies them."""
    for position in positions:
        match step := program.steps[position]:
            case Argument():
                values[position] = load(step.index)
            case Literal():
                values[position] = code.vector(step.value, step.dtype)
            case Call():
                values[position] = EMITTERS[step.function](*(values[operand] for operand in step.operands)).to(
                    step.dtype
                )
