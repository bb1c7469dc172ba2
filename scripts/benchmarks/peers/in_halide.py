"""Halide, scheduled by Adams2019, into results allocated beforehand. Its axes are reversed."""

from pathlib import Path

import halide as hl
import numpy as np

hl.load_plugin(str(next(Path(hl.install_dir()).glob("lib*/libautoschedule_adams2019.*"))))

x, y, c, n = map(hl.Var, "xycn")


def prepare(peer, case, args):
    arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
    buffers = [hl.Buffer(array) for array in arrays]
    inputs = [hl.ImageParam(buffer.type(), buffer.dimensions()) for buffer in buffers]
    for image, array in zip(inputs, arrays):
        _fix_shape(image, array.shape)
    result, shape = globals()[case.operator](*inputs, *(array.shape for array in arrays))
    result.set_estimates([(0, extent) for extent in shape[::-1]])
    _fix_shape(result.output_buffer(), shape)
    avx2 = hl.Target("x86-64-linux-avx2-avx-f16c-fma-sse41")
    target = hl.get_host_target() if peer.is_on_host else avx2
    pipeline = hl.Pipeline(result)
    scheduler = hl.AutoschedulerParams("Adams2019", {"parallelism": str(peer.target.threads)})
    pipeline.apply_autoscheduler(target, scheduler)
    compiled = pipeline.compile_to_callable(inputs, target)
    out = np.empty(shape, arrays[0].dtype)
    buffers.append(hl.Buffer(out))

    def call():
        compiled(*buffers)
        return out

    return call, ""


def _fix_shape(image, shape):
    for axis, extent in enumerate(shape[::-1]):
        image.dim(axis).set_bounds(0, extent).set_estimate(0, extent)


def _stage(axes, value):
    stage = hl.Func()
    stage[axes] = value
    return stage


def matmul(a, b, a_shape, b_shape):
    k, sums = hl.RDom([(0, b_shape[0])]), _stage((x, y), hl.f32(0))
    sums[x, y] += a[k.x, y] * b[x, k.x]
    return _stage((x, y), sums[x, y]), (a_shape[0], b_shape[1])


def conv_relu(image, weight, bias, shape, weight_shape, _):
    padded = hl.BoundaryConditions.constant_exterior(image, 0)
    r, sums = hl.RDom([(0, 3), (0, 3), (0, shape[1])]), _stage((x, y, c, n), bias[c])
    sums[x, y, c, n] += weight[r.x, r.y, r.z, c] * padded[x + r.x - 1, y + r.y - 1, r.z, n]
    result = _stage((x, y, c, n), hl.max(sums[x, y, c, n], 0))
    return result, (shape[0], weight_shape[0], *shape[2:])


def avg_pool2d(image, shape):
    """3 x 3, with one row of padding below."""
    batch, channels, height, width = shape
    row = hl.min(y, height - 1)
    across = sum(hl.u16(image[x + s, row, c, n]) for s in range(3))
    rows = _stage((x, y, c, n), hl.select(y < height, across, 0))
    total = sum(rows[x, y + r, c, n] for r in range(3))
    average = hl.u8(hl.select(y == height - 2, total / 6, total / 9))
    return _stage((x, y, c, n), average), (batch, channels, height - 1, width - 2)


def softmax(scores, shape):
    r = hl.RDom([(0, shape[1])])
    top, total = _stage(y, hl.Float(32).min()), _stage(y, hl.f32(0))
    top[y] = hl.max(top[y], scores[r.x, y])
    exps = _stage((x, y), hl.exp(scores[x, y] - top[y]))
    total[y] += exps[r.x, y]
    return _stage((x, y), exps[x, y] * (1 / total[y])), shape


def blur(image, shape):
    across = _stage((x, y), (image[x, y] + image[x + 1, y] + image[x + 2, y]) / 3)
    down = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / 3
    return _stage((x, y), down), (shape[0] - 2, shape[1] - 2)
