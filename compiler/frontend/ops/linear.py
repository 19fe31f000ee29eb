"""Matrix products."""

from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.contractions import MatMul
from compiler.ir.graph import Node, require


@converts("MatMul")
def matmul(left: Node, right: Node) -> Node:
    require(left.rank > 0 and right.rank > 0, "cannot multiply a scalar")
    require(left.dtype == right.dtype, f"cannot multiply {left.dtype} by {right.dtype}")
    rank = max(left.rank, right.rank, 2)
    columns = right if right.rank > 1 else build.reshape(right, (*right.shape, 1))
    product = build.apply(MatMul(), build.with_rank(left, rank), build.with_rank(columns, rank))
    if left.shape[-1] == 0:
        product = build.filled(product.shape, 0, product.dtype)
    # A vector operand loses the axis that it was given.
    return build.reshape(product, (*product.shape[:-2], *left.shape[-2:-1], *right.shape[1:][-1:]))


@converts("Gemm")
def gemm(
    left: Node,
    right: Node,
    bias: Node | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    require(right.rank == 2, "the second operand must be a matrix")
    if transA and left.rank > 1:
        left = build.transpose(left, (*range(left.rank - 2), left.rank - 1, left.rank - 2))
    product = matmul(left, build.transpose(right, (1, 0)) if transB else right)
    product = product if alpha == 1 else build.mul(product, alpha)
    if bias is None or beta == 0:
        return product
    result = build.add(product, bias if beta == 1 else build.mul(bias, beta))
    require(result.shape == product.shape, f"the bias {bias.type} is larger than the product")
    return result
