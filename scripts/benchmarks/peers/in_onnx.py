"""ONNX Runtime. Filters, biases and scales are constants of the model, which it packs ahead of
time; both operands of a product are inputs."""

from itertools import count

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


def prepare(peer, case, args):
    graph = Graph()
    last = globals()[case.operator](graph, *args)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = peer.target.threads, 3
    session = onnxruntime.InferenceSession(graph.model(last), options, ["CPUExecutionProvider"])
    remark = "" if peer.is_on_host else "not held to AVX2"
    return lambda: session.run(None, graph.feeds), remark


class Graph:
    def __init__(self):
        self.feeds, self._constants, self._nodes = {}, [], []
        self._names = map("v{}".format, count())

    def input(self, array):
        """A transposed array is fed as it lies in memory, for the product to absorb."""
        if not array.flags.c_contiguous:
            return self("Transpose", self.input(array.T))
        self.feeds[name := next(self._names)] = array
        return name

    def __call__(self, operation, *operands, **attributes):
        """Operands are names of earlier values, or constant arrays."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self._nodes.append(helper.make_node(operation, names, [next(self._names)], **attributes))
        return self._nodes[-1].output[0]

    def _constant(self, array):
        self._constants.append(numpy_helper.from_array(np.asarray(array), next(self._names)))
        return self._constants[-1].name

    def model(self, last):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(last)]
        graph = helper.make_graph(self._nodes, "case", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 20)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def matmul(graph, a, b):
    return graph("MatMul", graph.input(a), graph.input(b))


def matmul_bytes(graph, a, b, out_dtype):
    return graph("MatMulInteger", graph.input(a), graph.input(b))


def conv2d(graph, x, weight, bias, stride, padding, dilation, groups, layout):
    x = graph.input(x)
    x = graph("Transpose", x, perm=[0, 3, 1, 2]) if layout == "NHWC" else x
    geometry = {"strides": [stride] * 2, "pads": [padding] * 4, "dilations": [dilation] * 2}
    y = graph("Conv", x, weight, bias, group=groups, **geometry)
    return graph("Transpose", y, perm=[0, 2, 3, 1]) if layout == "NHWC" else y


def conv_relu(graph, x, weight, bias):
    return graph("Relu", conv2d(graph, x, weight, bias, 1, 1, 1, 1, "NCHW"))


def avg_pool2d(graph, x, kernel, stride, padding):
    """In floats: the quantized pool rounds to nearest."""
    floats = graph("Cast", graph.input(x), to=helper.TensorProto.FLOAT)
    geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": padding}
    return graph("Cast", graph("AveragePool", floats, **geometry), to=helper.TensorProto.UINT8)


def max_pool2d(graph, x, kernel, stride, padding):
    geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
    return graph("MaxPool", graph.input(x), **geometry)


def softmax(graph, x):
    return graph("Softmax", graph.input(x))


def layer_norm(graph, x, weight, bias):
    return graph("LayerNormalization", graph.input(x), weight, bias)


def bias_gelu(graph, x, bias):
    return graph("Gelu", graph("Add", graph.input(x), bias))


def attention(graph, q, k, v):
    scores = graph("MatMul", graph.input(q), graph("Transpose", graph.input(k), perm=[0, 2, 1]))
    weights = graph("Softmax", graph("Mul", scores, np.float32(q.shape[-1] ** -0.5)))
    return graph("MatMul", weights, graph.input(v))


def transpose(graph, x):
    return graph("Transpose", graph.input(x))


def blur(graph, x):
    image = graph("Unsqueeze", graph.input(x), [0, 1])
    return graph("Squeeze", graph("AveragePool", image, kernel_shape=[3, 3]), [0, 1])


def total(graph, x, axis):
    return graph("ReduceSum", graph.input(x), [axis], keepdims=0)


def argmax(graph, x):
    return graph("ArgMax", graph.input(x), axis=-1, keepdims=0)


def add(graph, a, b):
    return graph("Add", graph.input(a), graph.input(b))
