import numpy as np
import pytest
from scipy import special

import compiler
from tests.compiler.graphs import every_target, model

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 88.72283, 88.72284, -87.3365, 1e-45, 3.4028235e38]


@every_target
@pytest.mark.parametrize(("op", "exact"), [("Exp", np.exp), ("Log", np.log), ("Tanh", np.tanh), ("Erf", special.erf)])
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
