"""The matrix product (GEMM) behind every matmul, conv and attention. K is the axis that is summed over.

`lower` turns a product into a kernel: `method` decides how it multiplies, `schedule` how it is tiled, and `weights`
prepares its right operand. `kernel` composes the code from a packer (`pack`), a `microkernel` and an `output` stage.

A tile is the rows and columns whose sums stay in registers. A panel is the right operand's columns for one column of
tiles. A k-step is one iteration of the microkernel's loop, which takes several ks.

Paired products (see `products.PairProducts`) and Strassen's method (see `strassen`) work on equilibrated operands (see
`scaling`). They cut K into thirds, and take one element of each third at a time, as a triple:

    K:  | x0 x0 x0 ... | x1 x1 x1 ... | x2 x2 x2 ... |      x0 and x1 are paired, and x2 is multiplied plainly

Strassen's method first cuts K into two halves, each with three thirds of its own. `Method.fold` is then 2.
"""
