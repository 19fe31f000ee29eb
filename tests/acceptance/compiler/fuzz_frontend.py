"""Compiles and runs mutations of ONNX's node tests.

`python -m tests.acceptance.compiler.fuzz_frontend [SECONDS [FIRST_SEED]]`.

Each must give outputs or a `CompilerError`, within the caps on time and memory. Others are listed with their seed.
"""

import os
import random
import resource
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx

import compiler
from compiler.tuning.isolation import CrashError, end_after, in_child
from tests.compiler.onnx_nodes import as_array, node_cases

MOST_SECONDS, MOST_BYTES, MOST_ELEMENTS = 10, 4 << 30, 1 << 20
INTEGERS = [0, 1, -1, 2, -2, 3, 5, -7, 64, 1000, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e9, 1e38, float("inf"), float("nan")]


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from messages_in(inner)


def new_value(field, words, draw):
    if field.enum_type:
        return draw.choice(field.enum_type.values).number
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):
        return draw.choice(FLOATS)
    if field.cpp_type == field.CPPTYPE_STRING:
        word = draw.choice(words)
        return word.encode() if field.type == field.TYPE_BYTES else word
    return draw.choice(INTEGERS) if field.cpp_type == field.CPPTYPE_INT64 else draw.randrange(18)


def change_field(model, draw):
    """Any field that is set is replaced or removed, or gains or loses an element."""
    messages = list(messages_in(model))
    words = ["", "x\n\x1b[2J", *(word for node in model.graph.node for word in (*node.input, *node.output))]
    fields = [(message, field, value) for message in messages for field, value in message.ListFields()]
    message, field, value = draw.choice(fields)
    if field.is_repeated:
        at = draw.randrange(len(value))
        if draw.random() < 0.3:
            del value[at]
        elif field.message_type or draw.random() < 0.3:
            value.append(value[at])
        else:
            value[at] = new_value(field, words, draw)
    elif field.message_type or draw.random() < 0.1:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, new_value(field, words, draw))


def change_op(model, draw):
    if model.graph.node:
        node, other = draw.choice(model.graph.node), draw.choice(draw.choice(cases()).model.graph.node)
        if draw.random() < 0.5:
            node.op_type = other.op_type
        for name, attribute in (
            onnx.defs.get_schema(node.op_type).attributes.items() if onnx.defs.has(node.op_type) else ()
        ):
            values = {"INT": draw.choice(INTEGERS), "FLOAT": draw.choice(FLOATS)}
            values["INTS"] = draw.choices(INTEGERS[:8], k=draw.randint(1, 4))
            if attribute.type.name in values and draw.random() < 0.3 and all(a.name != name for a in node.attribute):
                node.attribute.append(onnx.helper.make_attribute(name, values[attribute.type.name]))


def changed_array(array, draw):
    match draw.randrange(4):
        case 0 if array.size:
            array = array.copy()
            array.flat[draw.randrange(array.size)] = np.array(draw.choice(INTEGERS)).astype(array.dtype)
            return array
        case 1:
            return array.astype(draw.choice(["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]))
        case 2:
            return np.resize(array, [draw.choice([extent, extent, 0, 1, 7]) for extent in array.shape])
    return array[None] if draw.random() < 0.5 or not array.ndim or not len(array) else np.asarray(array[0])


@cache
def cases():
    return [case for case in node_cases() if "_expanded" not in case.name]


def mutant(seed):
    """A model's bytes, and inputs for it by name."""
    draw = random.Random(seed)
    case = draw.choice(cases())
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs = {}
    for value, array in zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True):
        if isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biuf":
            array = changed_array(np.asarray(array), draw) if draw.random() < 0.25 else np.asarray(array)
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, element, array.shape))
            inputs[value.name] = array
            if draw.random() < 0.4:
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
    for change in draw.choices([change_field, change_op], [3, 2], k=draw.choice([0, 1, 1, 2])):
        change(model, draw)
    data = bytearray(model.SerializeToString())
    if data and draw.random() < 0.1:
        data[draw.randrange(len(data))] = draw.randrange(256)
    return data, inputs


def outcome(seed, path):
    with np.errstate(all="ignore"):
        data, inputs = mutant(seed)
    path.write_bytes(data)
    try:
        compiled = compiler.compile(path, threads=1)
        arrays = {}
        for entry in compiled.inputs:
            given, shape = inputs.get(entry.name, np.ones(1)), entry.static_shape
            if shape and np.prod(np.maximum(shape, 1), dtype=float) > MOST_ELEMENTS:
                return "compiled"
            with np.errstate(all="ignore"):
                arrays[entry.name] = np.resize(given, given.shape if shape is None else shape).astype(entry.dtype)
        compiled.run(arrays)
    except compiler.CompilerError as error:
        return type(error).__name__ if str(error).isprintable() else "FAULT: a message holds control characters"
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/compiler/" in frame.filename]
        return f"FAULT: {type(error).__name__} in {' < '.join(frame.name for frame in frames[:-3:-1])}"
    return "ran"


def outcomes(first, path):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    for seed in range(first, first + 1000):
        end_after(MOST_SECONDS)
        yield outcome(seed, path)


def main(seconds=180, seed=0):
    os.environ["XDG_CACHE_HOME"] = os.devnull
    node_cases()
    seeds, deadline = defaultdict(list), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            try:
                for result in in_child(partial(outcomes, seed, Path(folder, "model.onnx"))):
                    seeds[result].append(seed)
                    seed += 1
                    if time.monotonic() > deadline:
                        break
            except CrashError as crash:
                seeds[f"FAULT: {crash}"].append(seed)
                seed += 1
    for result, found in sorted(seeds.items()):
        print(f"{len(found):6} {result}", f"(seeds {found[:6]})" if result.startswith("FAULT") else "")
    return any(result.startswith("FAULT") for result in seeds)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
