"""Input arrays for a command: from the user's files, or generated."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler.errors import InputError
from compiler.files import replacing
from compiler.frontend.signature import Declared, check_names
from compiler.ir.graph import Array, Shape
from compiler.limits import require_memory


def parse_extents(text: str, option: str, example: str) -> tuple[str, Shape]:
    name, _, extents = text.rpartition("=")
    parts = extents.lower().replace("x", " ").replace("×", " ").replace(",", " ").split()
    if not name or not all(part.isdecimal() for part in parts):
        raise InputError(f"{option} {text}: expected {example}")
    return name, tuple(map(int, parts))


def read_arrays(path: Path, names: Sequence[str]) -> dict[str, Array]:
    """An .npz whose arrays are named or in graph order, or an .npy for the first input."""
    try:
        loaded = np.load(path)
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # NumPy lets through those of zipfile, zlib and Python's own parser
        raise InputError(f"cannot read {path} as .npy or .npz: {error}") from error
    positional = {f"arr_{position}": name for position, name in enumerate(names)}
    meanings = positional | {name: name for name in names}
    return {meanings.get(key, key): np.asarray(array) for key, array in arrays.items()}


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    # Not `np.savez`, which takes names as keywords: an output may be called "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def gather_inputs(declared: Sequence[Declared], file: Path | None, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """Without a file, floats are standard normal, and integers are 0 or 1, which suits both masks and indices."""
    names = [entry.name for entry in declared]
    if file:
        return read_arrays(file, names)
    check_names(shapes, names, partial=True)
    random = np.random.default_rng(0)
    arrays = {}
    for entry in declared:
        shape = shapes.get(entry.name, entry.static_shape)
        if shape is None:
            raise InputError(f"input {entry.name!r} has no fixed shape: pass --shape {entry.name}=... or --inputs")
        require_memory(math.prod(shape) * 8, f"input {entry.name!r}")
        values = random.standard_normal(shape) if entry.dtype.kind == "f" else random.integers(0, 2, shape)
        arrays[entry.name] = np.asarray(values).astype(entry.dtype)
    return arrays
