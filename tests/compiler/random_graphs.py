"""Seeded random ONNX graphs with branches, broadcasts and odd sizes."""

import random

import numpy as np
import onnx

from tests.compiler.graphs import reference

EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 33)
MOST_ELEMENTS = 40_000


class RandomGraph:
    """Grows by one op at a time. Values are kept near 1, so that rounding errors stay comparable."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants, self.shapes, self.peaks, self.inputs = [], [], {}, {}, {}
        shape = [self.random.choice((1, 1, 2, 3)), *self.random.choices(EXTENTS, k=self.random.choice((1, 2, 3, 3, 3)))]
        self.values = [self.input(shape)]
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        makers += [self.add_binary, self.add_conv, self.add_unary]
        for _ in range(self.random.randint(1, 12)):
            source = self.values[-1] if self.random.random() < 0.7 else self.random.choice(self.values)
            result = self.random.choice(makers)(source, self.shapes[source])
            if result and 0 < np.prod(self.shapes[result]) <= MOST_ELEMENTS:
                peak = self.peaks[result]
                self.values.append(self.node("Mul", result, self.constant(2 / peak)) if peak > 6 else result)
        self.outputs = list(
            dict.fromkeys([self.values[-1], *self.random.sample(self.values, self.random.choice((0, 1)))])
        )

    def model(self, outputs=None):
        inputs = [onnx.helper.make_tensor_value_info(name, 1, array.shape) for name, array in self.inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs or self.outputs]
        graph = onnx.helper.make_graph(self.nodes, "random", inputs, outputs, self.constants)
        return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 20)])

    def input(self, shape, scale=1):
        name = f"x{len(self.inputs)}"
        self.inputs[name], self.shapes[name] = (
            np.asarray(self.numbers.standard_normal(shape) * scale, np.float32),
            tuple(shape),
        )
        return name

    def constant(self, value, dtype=np.float32):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def integers(self, *values):
        return self.constant(values, np.int64)

    def weights(self, shape, scale=1):
        if self.random.random() < 0.15:
            return self.input(shape, scale)
        return self.constant(self.numbers.standard_normal(shape) * scale)

    def node(self, op_type, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op_type, inputs, [name], **attributes))
        (value,) = reference(self.model([name]), self.inputs)
        self.shapes[name], self.peaks[name] = value.shape, np.abs(value).max(initial=0)
        return name

    def broadcastable(self, shape):
        return [self.random.choice((1, extent)) for extent in shape][self.random.randint(0, len(shape)) :]

    def window(self, shape):
        """Attributes of a window that fits."""
        size = [self.random.randint(1, min(extent, 4)) for extent in shape[2:]]
        pads = [self.random.randint(0, extent - 1) for extent in size * 2]
        return {"kernel_shape": size, "pads": pads, "strides": [self.random.choice((1, 1, 2, 3)) for _ in size]}

    def add_unary(self, x, shape):
        op_types = ("Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Erf", "Gelu", "LeakyRelu", "HardSwish", "Identity")
        return self.node(self.random.choice(op_types), x)

    def add_binary(self, x, shape):
        twins = [name for name in self.values if self.shapes[name] == shape and name != x]
        other = (
            self.random.choice(twins)
            if twins and self.random.random() < 0.6
            else self.weights(self.broadcastable(shape))
        )
        return self.node(
            self.random.choice(("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min")), *self.random.sample([x, other], 2)
        )

    def add_where(self, x, shape):
        condition = self.node("Less", self.input(self.broadcastable(shape)), self.constant(0.2))
        return self.node("Where", condition, *self.random.sample([x, self.weights(self.broadcastable(shape))], 2))

    def add_transpose(self, x, shape):
        return shape and self.node("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape)))

    def add_reshape(self, x, shape):
        left, extents = int(np.prod(shape)), []
        for _ in range(self.random.randint(0, 3)):
            extents.append(self.random.choice([size for size in range(1, min(left, 64) + 1) if left % size == 0]))
            left //= extents[-1]
        return self.node("Reshape", x, self.integers(*extents, -1))

    def add_expand(self, x, shape):
        return shape and self.node("Expand", x, self.integers(*(3 if extent == 1 else 1 for extent in shape)))

    def add_slice(self, x, shape):
        if not shape:
            return None
        axis, step = self.random.randrange(len(shape)), self.random.choice((1, 1, 2, -1, -3))
        ends = self.random.randrange(shape[axis]), 99 * step
        return self.node("Slice", x, *map(self.integers, (*ends, axis, step)))

    def add_concat(self, x, shape):
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        rest = (*shape[:axis], 0, *shape[axis + 1 :])
        fitting = [
            name for name in self.values if (*self.shapes[name][:axis], 0, *self.shapes[name][axis + 1 :]) == rest
        ]
        fitting = [name for name in fitting if len(self.shapes[name]) == len(shape)] + [self.weights(shape)]
        return self.node(
            "Concat", *self.random.choices(fitting, k=self.random.randint(0, 2)), x, self.node("Relu", x), axis=axis
        )

    def add_pad(self, x, shape):
        pads = self.random.choices((0, 0, 1, 2), k=2 * len(shape))
        mode = (
            self.random.choice(("constant", "constant", "edge", "reflect")) if min(shape, default=0) > 2 else "constant"
        )
        return shape and self.node(
            "Pad", x, self.integers(*pads), self.constant(self.random.choice((0, 0.5))), mode=mode
        )

    def add_gather(self, x, shape):
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        indices = self.numbers.integers(-shape[axis], shape[axis], self.random.choice(((), (3,), (2, 2))))
        return self.node("Gather", x, self.constant(indices, np.int64), axis=axis)

    def add_reduction(self, x, shape):
        if not shape:
            return None
        axes = self.random.sample(range(len(shape)), self.random.randint(1, len(shape)))
        op_type, keeps = self.random.choice(("ReduceMean", "ReduceMax", "ReduceMin")), self.random.random() < 0.7
        statistic = self.node(op_type, self.node("Abs", x), self.integers(*axes), keepdims=int(keeps))
        return self.node("Add", x, statistic) if keeps and self.random.random() < 0.5 else statistic

    def add_softmax(self, x, shape):
        return shape and self.node("Softmax", x, axis=self.random.randrange(len(shape)))

    def add_layer_norm(self, x, shape):
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        return self.node(
            "LayerNormalization", x, self.weights(shape[axis:]), self.weights(shape[axis:]), axis=axis, epsilon=0.1
        )

    def add_batch_norm(self, x, shape):
        if len(shape) < 2:
            return None
        variance = self.constant(self.numbers.uniform(0.5, 2, shape[1]))
        return self.node("BatchNormalization", x, *(self.weights(shape[1:2]) for _ in range(3)), variance)

    def add_matmul(self, x, shape):
        if not shape or shape[-1] > 2000:
            return None
        matrix = [*self.broadcastable(shape[:-2]), shape[-1], self.random.choice((*EXTENTS, 70))]
        return self.node("MatMul", x, self.weights(matrix, shape[-1] ** -0.5))

    def add_gram(self, x, shape):
        if len(shape) < 2 or shape[-2] > 100:
            return None
        flipped = self.node("Transpose", x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        return self.node("Div", self.node("MatMul", x, flipped), self.constant(shape[-1]))

    def add_conv(self, x, shape):
        if not 3 <= len(shape) <= 5 or shape[1] > 200:
            return None
        groups = self.random.choice([1, 1, shape[1], *(count for count in (2, 4) if shape[1] % count == 0)])
        filters = groups * self.random.choice((1, 1, 2) if groups == shape[1] > 1 else EXTENTS)
        window = self.window(shape)
        dilations = [self.random.choice((1, 1, 2)) if extent >= 7 else 1 for extent in shape[2:]]
        patch = [shape[1] // groups, *window["kernel_shape"]]
        operands = [self.weights([filters, *patch], np.prod(patch) ** -0.5), self.weights([filters])][
            : self.random.randint(1, 2)
        ]
        return self.node("Conv", x, *operands, group=groups, dilations=dilations, **window)

    def add_pool(self, x, shape):
        if not 3 <= len(shape) <= 5:
            return None
        if self.random.random() < 0.5:
            return self.node("MaxPool", x, **self.window(shape))
        return self.node("AveragePool", x, count_include_pad=self.random.randint(0, 1), **self.window(shape))

    def add_siblings(self, x, shape):
        """Parallel matmuls or 1×1 convs with a bias and an activation each, joined again."""
        if len(shape) < 2 or max(shape) > 200:
            return None
        is_conv, branches = len(shape) > 2 and self.random.random() < 0.5, []
        for width in self.random.choices(EXTENTS, k=self.random.randint(2, 4)):
            if is_conv:
                weights = self.weights([width, shape[1], *[1] * (len(shape) - 2)], shape[1] ** -0.5)
                product = self.node("Conv", x, weights, self.weights([width]))
            else:
                product = self.node("MatMul", x, self.weights([shape[-1], width], shape[-1] ** -0.5))
                product = self.node("Add", product, self.weights([width]))
            branches.append(self.node(self.random.choice(("Relu", "Relu", "Relu", "Tanh")), product))
        self.values += branches
        return self.node("Concat", *branches, axis=1 if is_conv else -1)

    def add_attention(self, x, shape):
        if len(shape) < 2 or not (scores := self.add_gram(x, shape)):
            return None
        masked = self.node("Add", scores, self.weights(self.broadcastable(self.shapes[scores])))
        return self.node("MatMul", self.node("Softmax", masked), x)

    def add_conv_transpose(self, x, shape):
        if not 3 <= len(shape) <= 4 or shape[1] > 200 or np.prod(shape) > 5000:
            return None
        groups = self.random.choice([count for count in (1, 2, shape[1]) if shape[1] % count == 0])
        size, strides, dilations = ([self.random.randint(1, most) for _ in shape[2:]] for most in (4, 3, 2))
        weights = self.weights([shape[1], self.random.choice((1, 3, 5)), *size], (shape[1] / groups) ** -0.5)
        pads = [self.random.randint(0, (extent - 1) // 2) for extent in size * 2]
        extra = [self.random.randrange(stride) for stride in strides]
        return self.node(
            "ConvTranspose",
            x,
            weights,
            group=groups,
            strides=strides,
            dilations=dilations,
            pads=pads,
            output_padding=extra,
        )

    def add_resize(self, x, shape):
        if len(shape) != 4:
            return None
        scales = [1, 1, *(self.random.choice((1, 2, 2, 1.5, 0.5) if extent > 3 else (2, 4)) for extent in shape[2:])]
        mode, transform = (
            self.random.choice(("nearest", "linear", "cubic")),
            self.random.choice(("half_pixel", "asymmetric")),
        )
        return self.node("Resize", x, "", self.constant(scales), mode=mode, coordinate_transformation_mode=transform)

    def add_cumulative_sum(self, x, shape):
        if not shape:
            return None
        flags = {"exclusive": self.random.randint(0, 1), "reverse": self.random.randint(0, 1)}
        return self.node("CumSum", x, self.constant(self.random.randrange(len(shape)), np.int64), **flags)
