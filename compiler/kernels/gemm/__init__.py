"""The matrix product (GEMM) behind every matmul, conv and attention.

`lower` turns a product into a kernel: `method` decides how it multiplies, `schedule` how it is tiled, and `weights`
prepares its right operand. `kernel` composes the code from a packer (`pack`), a `microkernel` and an `output` stage.
"""
