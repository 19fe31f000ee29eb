import numpy as np
import pytest
from scipy import special

import compiler
from compiler.ir.graph import BFLOAT16, FLOAT16
from tests.compiler.graphs import every_target, model

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 88.72283, 88.72284, -87.3365, 1e-45, 3.4028235e38]


@every_target
@pytest.mark.parametrize(
    ("op", "exact"),
    [("Exp", np.exp), ("Log", np.log), ("Tanh", np.tanh), ("Erf", special.erf), ("Sin", np.sin), ("Cos", np.cos)],
)
def test_is_within_three_units_in_the_last_place(op, exact, target):
    every_magnitude = np.arange(0, 1 << 32, 4099, dtype=np.uint32).view(np.float32)
    x = np.concatenate([every_magnitude, np.linspace(-10, 10, 500_000), SPECIAL], dtype=np.float32)
    (actual,) = compiler.compile(model(f"float[{len(x)}] x", f"y = {op}(x)"), target=target).run([x])
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
        rounded = expected.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    allowed = np.maximum(3 * np.spacing(np.abs(rounded[finite]) / 2) * 2.0, np.finfo(np.float32).smallest_normal)
    assert (np.abs(actual[finite] - expected[finite]) / allowed).max() <= 1


@every_target
@pytest.mark.parametrize(("half", "code"), [(FLOAT16, 10), (BFLOAT16, 16)])
def test_halves_convert_exactly(half, code, target):
    every_half = np.arange(1 << 16, dtype=np.uint16).view(half)
    name = "float16" if half == FLOAT16 else "bfloat16"
    (widened,) = compiler.compile(model(f"{name}[65536] x", "y = Cast<to=1>(x)"), target=target).run([every_half])
    np.testing.assert_array_equal(widened, every_half.astype(np.float32))
    with np.errstate(all="ignore"):
        ties = widened[1:] / 2 + widened[:-1] / 2
        x = np.concatenate(
            [widened, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), SPECIAL, [65520, 1e9]], dtype=np.float32
        )
        expected = x.astype(half).astype(np.float32)
    (narrowed,) = compiler.compile(model(f"float[{len(x)}] x", f"y = Cast<to={code}>(x)"), target=target).run([x])
    np.testing.assert_array_equal(narrowed.astype(np.float32), expected)
