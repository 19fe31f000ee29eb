"""Einsum, as a chain of transposes and matmuls."""

import math
import re

import numpy as np

from compiler.frontend.ops.linear import matmul
from compiler.frontend.ops.shapes import drop_axes, pick
from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.graph import Node, require

Term = tuple[Node, str]  # one label for each axis


@converts("Einsum")
def einsum(*operands: Node, equation: str) -> Node:
    left, arrow, output = equation.replace(" ", "").partition("->")
    subscripts = left.split(",")
    is_valid = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text) for text in (*subscripts, output))
    require(is_valid and len(subscripts) == len(operands), f"the equation {equation!r} does not fit its operands")
    # The axes of an ellipsis are labelled from the right, by characters that are not letters.
    hidden = [x.rank - len(text.replace("...", "")) for x, text in zip(operands, subscripts, strict=True)]
    batch = "".join(chr(0x100 + at) for at in range(max(hidden)))
    labels = [text.replace("...", batch[len(batch) - count :]) for text, count in zip(subscripts, hidden, strict=True)]
    require(
        [len(text) for text in labels] == [x.rank for x in operands],
        f"the equation {equation!r} does not fit its operands",
    )
    once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
    output = output.replace("...", batch) if arrow else batch + "".join(once)
    term, *others = (_diagonal(x, text) for x, text in zip(operands, labels, strict=True))
    for at, other in enumerate(others):
        term = _product(term, other, output + "".join(text for _, text in others[at + 1 :]))
    return _arranged(_summed(term, output), output)


def _arranged(term: Term, labels: str) -> Node:
    return build.transpose(term[0], map(term[1].index, labels))


def _diagonal(x: Node, labels: str) -> Term:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            rest = [axis for axis in range(x.rank) if axis not in (first, second)]
            side = x.shape[first]
            square = build.reshape(
                build.transpose(x, (first, second, *rest)), (side * side, *(x.shape[axis] for axis in rest))
            )
            x, labels = pick(square, 0, np.arange(side) * (side + 1)), label + "".join(labels[axis] for axis in rest)
    return x, labels


def _summed(term: Term, kept: str) -> Term:
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return drop_axes(build.reduce("add", x, axes), axes), "".join(label for label in labels if label in kept)


def _product(left: Term, right: Term, kept: str) -> Term:
    left, right = _summed(left, kept + right[1]), _summed(right, kept + left[1])
    shared = [label for label in left[1] if label in right[1]]
    batch, depth = ("".join(label for label in shared if (label in kept) == is_kept) for is_kept in (True, False))
    rows, columns = ("".join(label for label in term[1] if label not in shared) for term in (left, right))
    extents = dict(zip(left[1], left[0].shape, strict=True))
    extents |= {
        label: extent for label, extent in zip(right[1], right[0].shape, strict=True) if extents.get(label, 1) == 1
    }

    def matrices(term: Term, *groups: str) -> Node:
        labels = batch + "".join(groups)
        spread = build.broadcast(_arranged(term, labels), tuple(extents[label] for label in labels))
        return build.reshape(spread, (math.prod(extents[label] for label in group) for group in (*batch, *groups)))

    labels = batch + rows + columns
    product = matmul(matrices(left, rows, depth), matrices(right, depth, columns))
    return build.reshape(product, (extents[label] for label in labels)), labels
