"""RNN, GRU and LSTM, unrolled. The input's share of every step is one matmul, and all steps share their code."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from compiler.errors import UnsupportedError
from compiler.frontend.ops.activations import clamp
from compiler.frontend.ops.linear import matmul
from compiler.frontend.ops.shapes import drop_axes, split
from compiler.frontend.registry import CONVERTERS, converts, keywords_of
from compiler.ir import build
from compiler.ir.build import add, call, mul, sub
from compiler.ir.graph import Node, require

Activation = Callable[[Node], Node]
_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Softplus")
_LONGEST_SEQUENCE = 4096


class _Direction:
    """The weights of one direction, cut into gates."""

    def __init__(self, index: int, recurrence: Node, bias: Node | None, activations: list[Activation]) -> None:
        self.index, self.activations = index, activations
        self.recurrence = build.transpose(self.own(recurrence), (1, 0))
        biases = self.own(bias) if bias else build.filled((2 * recurrence.shape[1],), 0, recurrence.dtype)
        self.input_bias, self.hidden_bias = _gates(biases, 2)

    def own(self, stacked: Node) -> Node:
        return _at(stacked, self.index)


# Given a direction: the bias that joins the input's matmul, and the step from (input's share, states) to new states.
Step = Callable[[Node, list[Node]], list[Node]]
Cell = Callable[[_Direction], tuple[Node, Step]]


def _at(stacked: Node, index: int) -> Node:
    return drop_axes(build.take(stacked, 0, range(index, index + 1)), [0])


def _stack(nodes: Sequence[Node], axis: int) -> Node:
    return build.concat([build.reshape(node, (*node.shape[:axis], 1, *node.shape[axis:])) for node in nodes], axis)


def _gates(joined: Node, count: int) -> list[Node]:
    require(joined.shape[-1] % count == 0, f"{joined.type} does not hold {count} equal parts")
    return split(joined, outputs=count, axis=-1)


def _activations(names: list[str], alphas: list[float], betas: list[float], clip: float | None) -> list[Activation]:
    def activation(converter: Callable[..., Any], settings: dict[str, float], x: Node) -> Node:
        result: Node = converter(x if clip is None else clamp(x, -clip, clip), **settings)
        return result

    known = {name.lower(): CONVERTERS[name] for name in _ACTIVATIONS}
    made: list[Activation] = []
    for name in names:
        if name.lower() not in known:
            raise UnsupportedError(f"the activation {name!r} is not supported")
        taken = keywords_of(known[name.lower()])
        settings = {
            key: values.pop(0) for key, values in (("alpha", alphas), ("beta", betas)) if key in taken and values
        }
        made.append(partial(activation, known[name.lower()], settings))
    return made


def _unroll(
    cell: Cell,
    default_activations: list[str],
    operands: tuple[Node, Node, Node, Node | None, Node | None],
    initial: list[Node | None],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Node]:
    x, weights, recurrence, bias, lengths = operands
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    require(len(backwards) == weights.shape[0] and hidden_size in (None, recurrence.shape[2]), "the weights do not fit")
    swap = partial(build.transpose, order=(1, 0, 2) if layout else (0, 1, 2))
    x = swap(x)
    steps, batch, _ = x.shape
    if not 0 < steps <= _LONGEST_SEQUENCE:
        raise UnsupportedError(f"sequences of 1 to {_LONGEST_SEQUENCE} steps are supported, not {steps}")
    count = len(default_activations)
    functions = _activations(
        activations or default_activations * len(backwards), [*activation_alpha], [*activation_beta], clip
    )
    require(len(functions) >= count * len(backwards), "there are too few activations")
    zeros = build.filled((batch, recurrence.shape[2]), 0, x.dtype)
    sequences, finals = [], []
    for index, is_backwards in enumerate(backwards):
        own = _Direction(index, recurrence, bias, functions[index * count :][:count])
        joined_bias, step = cell(own)
        shares = add(matmul(x, build.transpose(own.own(weights), (1, 0))), joined_bias)
        states = [own.own(swap(state)) if state else zeros for state in initial]
        emitted = {}
        for time in range(steps)[:: -1 if is_backwards else 1]:
            advanced = step(_at(shares, time), states)
            if lengths:  # a sequence that has ended keeps its state and emits zeros
                is_live = call("less", time, build.reshape(lengths, (batch, 1)))
                advanced = [call("where", is_live, new, old) for new, old in zip(advanced, states, strict=True)]
            states, emitted[time] = advanced, call("where", is_live, advanced[0], 0) if lengths else advanced[0]
        sequences.append(_stack([emitted[time] for time in range(steps)], 0))
        finals.append(states)
    y = build.transpose(_stack(sequences, 1), (2, 0, 1, 3) if layout else range(4))
    return [y, *(swap(_stack(states, 0)) for states in zip(*finals, strict=True))]


@converts("RNN", passes_on=_unroll)
def rnn(
    x: Node, w: Node, r: Node, bias: Node | None = None, lengths: Node | None = None, h: Node | None = None, **rest: Any
) -> list[Node]:
    def cell(own: _Direction) -> tuple[Node, Step]:
        def step(share: Node, states: list[Node]) -> list[Node]:
            return [own.activations[0](add(matmul(states[0], own.recurrence), share))]

        return add(own.input_bias, own.hidden_bias), step

    return _unroll(cell, ["Tanh"], (x, w, r, bias, lengths), [h], **rest)


@converts("GRU", passes_on=_unroll)
def gru(
    x: Node,
    w: Node,
    r: Node,
    bias: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    *,
    linear_before_reset: int = 0,
    **rest: Any,
) -> list[Node]:
    def cell(own: _Direction) -> tuple[Node, Step]:
        gate, squash = own.activations
        size = r.shape[2]
        # Unless the reset comes after it, the candidate's matmul has to wait for the reset gate.
        early = build.take(own.recurrence, 1, range((3 if linear_before_reset else 2) * size))
        late, early_bias = _gates(own.recurrence, 3)[2], build.take(own.hidden_bias, 0, range(early.shape[1]))
        late_bias = _gates(own.hidden_bias, 3)[2]

        def step(share: Node, states: list[Node]) -> list[Node]:
            (hidden,), given = states, _gates(share, 3)
            recurred = _gates(add(matmul(hidden, early), early_bias), early.shape[1] // size)
            update, reset = (gate(add(given[at], recurred[at])) for at in (0, 1))
            carried = (
                mul(reset, recurred[2]) if linear_before_reset else add(matmul(mul(reset, hidden), late), late_bias)
            )
            return [add(mul(sub(1, update), squash(add(given[2], carried))), mul(update, hidden))]

        return own.input_bias, step

    return _unroll(cell, ["Sigmoid", "Tanh"], (x, w, r, bias, lengths), [h], **rest)


@converts("LSTM", passes_on=_unroll)
def lstm(
    x: Node,
    w: Node,
    r: Node,
    bias: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    c: Node | None = None,
    peepholes: Node | None = None,
    *,
    input_forget: int = 0,
    **rest: Any,
) -> list[Node]:
    if rest.get("clip") is not None:  # runtimes differ on whether it applies to the cell state
        raise UnsupportedError("the attribute 'clip' is not supported")

    def cell(own: _Direction) -> tuple[Node, Step]:
        activate, squash, squash_output = own.activations
        peeps = _gates(own.own(peepholes), 3) if peepholes else None

        def step(share: Node, states: list[Node]) -> list[Node]:
            hidden, memory = states
            sums = _gates(add(matmul(hidden, own.recurrence), share), 4)

            def gate(at: int, seen: Node) -> Node:
                return activate(add(sums[at], mul(peeps[at], seen)) if peeps else sums[at])

            admit = gate(0, memory)
            memory = add(mul(sub(1, admit) if input_forget else gate(2, memory), memory), mul(admit, squash(sums[3])))
            return [mul(gate(1, memory), squash_output(memory)), memory]

        return add(own.input_bias, own.hidden_bias), step

    return _unroll(cell, ["Sigmoid", "Tanh", "Tanh"], (x, w, r, bias, lengths), [h, c], **rest)
