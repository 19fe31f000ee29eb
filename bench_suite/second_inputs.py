"""A second input set for a row that is given only one, so that a backend can't pass by repeating its first answer."""

import numpy as np
import onnx

from bench_suite.inputs import Arrays
from bench_suite.shapes import graph_inputs

# The values of these ops' inputs decide how much work there is: of every input, or of all but the first.
_STEERED_BY_ALL = {
    *("BlackmanWindow", "Compress", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix"),
    *("NonMaxSuppression", "NonZero", "Range", "Unique"),
}
_STEERED_BY_LATER = {
    *("AffineGrid", "CenterCropPad", "Col2Im", "DFT", "Expand", "GRU", "LSTM", "MaxRoiPool", "MaxUnpool", "OneHot"),
    *("Pad", "RNN", "Reshape", "Resize", "RoiAlign", "STFT", "Slice", "Split", "SplitToSequence", "Squeeze", "Tile"),
    *("TopK", "Trilu", "Unsqueeze", "Upsample"),
}


def second_inputs(given: Arrays, graph: onnx.GraphProto) -> Arrays | None:
    """The largest input, rotated by one element. None unless that is data, whose values can't change the work."""
    names = [value.name for value in graph_inputs(graph)]
    largest = max(range(len(given)), key=lambda index: given[index].size, default=None)
    if largest is None or given[largest].ndim < 2 or "mask" in names[largest].lower():
        return None
    rotated = np.roll(given[largest], 1)
    if np.array_equal(rotated, given[largest]) or _steers_the_work(names[largest], graph):
        return None
    return [*given[:largest], rotated, *given[largest + 1 :]]


def _steers_the_work(name: str, graph: onnx.GraphProto) -> bool:
    dependent = {name}
    for node in graph.node:
        if any(attribute.HasField("g") for attribute in node.attribute):
            return True  # a branch or a loop, which can read any value
        if node.op_type in ("Shape", "Size") or dependent.isdisjoint(node.input):
            continue
        if node.domain not in ("", "ai.onnx") or node.op_type in _STEERED_BY_ALL:
            return True
        # A recurrent op's last inputs are its initial state, which is data.
        steering = node.input[4:5] if node.op_type in ("GRU", "LSTM", "RNN") else node.input[1:]
        if node.op_type in _STEERED_BY_LATER and not dependent.isdisjoint(steering):
            return True
        dependent.update(filter(None, node.output))
    return False
