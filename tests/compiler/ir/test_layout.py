import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from compiler.ir.graph import TensorType
from compiler.ir.layout import Layout


@settings(derandomize=True, max_examples=300, deadline=None)
@given(array_shapes(max_dims=4, max_side=4), st.data())
def test_reshape_is_a_view_exactly_when_numpy_finds_one(shape, data):
    array = np.arange(np.prod(shape)).reshape(shape)
    order = data.draw(st.permutations(range(len(shape))))
    factors = data.draw(st.permutations([part for extent in shape for part in ((2, 2) if extent == 4 else (extent,))]))
    cut = data.draw(st.integers(0, len(factors)))
    wanted = (int(np.prod(factors[:cut])), *factors[cut:])
    expected = array.transpose(order).reshape(wanted)
    layout = Layout.dense(TensorType(shape, array.dtype)).pick(order).reshape(wanted)
    assert (layout is not None) == np.shares_memory(expected, array)
    assert layout is None or layout.offsets().tolist() == expected.ravel().tolist()
