"""TVM, tuned by MetaSchedule, into results allocated beforehand."""

import tempfile
import time
from pathlib import Path

import numpy as np
import tvm
from tvm import te
from tvm.s_tir import meta_schedule


def prepare(peer, case, args):
    arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
    inputs = [te.placeholder(array.shape, str(array.dtype)) for array in arrays]
    result = globals()[case.operator](*inputs)
    function = te.create_prim_func([*inputs, result])
    cpu = tvm.target.codegen.llvm_get_system_cpu() if peer.is_on_host else peer.target.cpu
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": peer.target.threads})
    with tempfile.TemporaryDirectory() as scratch:
        key = case.operator, *case.sizes, cpu, peer.target.threads, peer.trials, tvm.__version__
        folder = Path(peer.kept or scratch, "-".join(map(str, key)))
        records, remark = _search(function, target, folder, peer.trials)
        tuned = meta_schedule.tir_integration.compile_tir(records, function, target)
    compiled = tvm.tirx.build(tuned.mod, target=target)
    out = np.empty([int(extent) for extent in result.shape], str(result.dtype))
    tensors = [tvm.runtime.tensor(array) for array in (*arrays, out)]

    def call():
        compiled(*tensors)
        return tensors[-1]

    return call, remark


def _search(function, target, folder, trials):
    if (finished := folder / "finished").exists():
        records = meta_schedule.database.JSONDatabase(work_dir=str(folder))
        return records, f"{finished.read_text()}, in an earlier run"
    folder.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    records = meta_schedule.tune_tir(function, target, str(folder), trials)
    finished.write_text(f"{trials} trials in {time.perf_counter() - start:.0f} s")
    return records, finished.read_text()


def matmul(a, b):
    k = te.reduce_axis((0, b.shape[0]))
    return te.compute((a.shape[0], b.shape[1]), lambda i, j: te.sum(a[i, k] * b[k, j], k))


def conv_relu(x, weight, bias):
    batch, channels, height, width = x.shape
    zero = tvm.tirx.const(0, "float32")

    def pad(n, c, h, w):
        is_inside = tvm.tirx.all(h >= 1, h <= height, w >= 1, w <= width)
        return tvm.tirx.if_then_else(is_inside, x[n, c, h - 1, w - 1], zero)

    padded = te.compute((batch, channels, height + 2, width + 2), pad)
    c, r, s = (te.reduce_axis((0, extent)) for extent in weight.shape[1:])
    sums = te.compute(
        (batch, weight.shape[0], height, width),
        lambda n, f, h, w: te.sum(padded[n, c, h + r, w + s] * weight[f, c, r, s], [c, r, s]),
    )
    return te.compute(sums.shape, lambda n, f, h, w: tvm.tirx.max(sums[n, f, h, w] + bias[f], zero))


def avg_pool2d(x):
    """3 x 3, with one row of padding below."""
    batch, channels, height, width = x.shape
    shape = batch, channels, height - 1, width - 2
    r, s = te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    zero = tvm.tirx.const(0, "uint8")
    padded = te.compute(
        (batch, channels, height + 1, width),
        lambda n, c, h, w: tvm.tirx.if_then_else(h < height, x[n, c, h, w], zero),
    )
    sums = te.compute(
        shape, lambda n, c, h, w: te.sum(padded[n, c, h + r, w + s].astype("uint16"), [r, s])
    )

    def average(n, c, h, w):
        six, nine = (sums[n, c, h, w] // tvm.tirx.const(count, "uint16") for count in (6, 9))
        return tvm.tirx.Select(h == height - 2, six, nine).astype("uint8")

    return te.compute(shape, average)


def softmax(x):
    rows, columns = x.shape
    j, k = te.reduce_axis((0, columns)), te.reduce_axis((0, columns))
    top = te.compute((rows,), lambda i: te.max(x[i, j], j))
    exps = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]))
    total = te.compute((rows,), lambda i: te.sum(exps[i, k], k))
    return te.compute(x.shape, lambda i, j: exps[i, j] / total[i])
