"""The layers of a transformer."""

import math
from typing import Any

import numpy as np

from autotune.compiler.frontend.special import erf
from autotune.kernel import jit
from autotune.ops.precision import float_type, widened


@jit
def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """`x @ weight.T + bias`, where `weight` is (outputs, inputs)."""
    if x.ndim < 1 or weight.ndim not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise ValueError(
            f"linear: an input of shape {x.shape} does not match a weight of shape {weight.shape}, "
            "which is (outputs, inputs)"
        )
    if bias is None:
        return x @ weight.T
    if bias.shape not in (weight.shape[:-1], (), (1,) * (weight.ndim - 1)):
        raise ValueError(
            f"linear: a bias of shape {bias.shape} does not match a weight of shape {weight.shape}"
        )
    return x @ weight.T + bias


@jit
def layer_norm(x: Any, weight: Any, bias: Any, eps: Any = 1e-5) -> Any:
    """Over as many last axes as `weight` and `bias` have. Either may be None; if both are, over
    the last axis."""
    given = [each for each in (weight, bias) if each is not None]
    shape = given[0].shape if given else x.shape[-1:]
    shapes = [each.shape for each in given]
    if not shape or any(each != shape for each in (x.shape[-len(shape) :], *shapes)):
        raise ValueError(
            f"layer_norm: the weight and the bias must have the shape of the last axes of {x.shape}"
            f", not {shapes}"
        )
    axes, wide = tuple(range(-len(shape), 0)), widened(x)
    centred = wide - wide.mean(axis=axes, keepdims=True)
    variance = (centred * centred).mean(axis=axes, keepdims=True)
    out = centred * (1 / np.sqrt(variance + eps))
    out = out if weight is None else out * weight
    return (out if bias is None else out + bias).astype(float_type(x), copy=False)


@jit
def gelu(x: Any) -> Any:
    """The exact form, by the error function."""
    wide = widened(x)
    return (wide * (0.5 + 0.5 * erf(wide * math.sqrt(0.5)))).astype(float_type(x), copy=False)


@jit
def attention(q: Any, k: Any, v: Any, causal: Any = False) -> Any:
    """Scaled dot-product attention over the last two axes, which are (positions, features). If
    `causal`, query i sees keys 0 to i."""
    problem = f"attention: q {q.shape}, k {k.shape} and v {v.shape} do not match"
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise ValueError(f"{problem}: each needs an axis of positions and one of features")
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{problem}: k needs the features of q and the positions of v")
    (queries, features), keys, dtype = q.shape[-2:], k.shape[-2], float_type(q, k, v)
    scores = widened(q) @ np.swapaxes(widened(k), -1, -2) * (1 / math.sqrt(features or 1))
    if not keys:
        return (scores @ v).astype(dtype)
    if causal:
        # In 32 bits, so that a vector holds as many positions as scores.
        rows, columns = (np.arange(count, dtype=np.int32) for count in (queries, keys))
        scores = np.where(columns <= rows[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    out = (weights @ widened(v)) * (1 / weights.sum(axis=-1, keepdims=True))
    return out.astype(dtype, copy=False)
