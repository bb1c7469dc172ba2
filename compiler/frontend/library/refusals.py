"""Why a function cannot be compiled, and what to write instead."""

from typing import Any

from autotune.errors import UnsupportedError

_ADVICE = {
    "sort argsort partition argpartition lexsort median percentile quantile nanmedian sorted": (
        "a kernel does not sort: do that outside it; min, max, argmin and searchsorted do compile"
    ),
    "unique trim_zeros setdiff1d intersect1d union1d": (
        "the shape of its result depends on data: keep the whole array, with a mask or np.where"
    ),
    "solve inv cholesky qr svd eig eigh eigvals eigvalsh det slogdet lstsq pinv polyfit": (
        "it is LAPACK's: call it outside the kernel, or write it as loops over slices"
    ),
    "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn angle complex": (
        "a kernel has no complex numbers: keep real and imaginary parts in two arrays"
    ),
    "print open": "it is a side effect: return the values, and use them outside the kernel",
    "erf erfc": "use at.erf or at.erfc",
    "expit": "write 1 / (1 + np.exp(-x))",
    "tolist": "index the array, or loop over it",
    "view": "use astype to convert, and reshape or slices for another view",
}
_ELSEWHERE = "call it outside the kernel, and pass in its result"


def refusal(name: str) -> UnsupportedError:
    """`name` may have its package or its owner before it."""
    own = name.replace(" ", ".").rpartition(".")[2]
    advice = next((text for names, text in _ADVICE.items() if own in names.split()), _ELSEWHERE)
    return UnsupportedError(f"{name} cannot be compiled; {advice}")


def name_of(function: Any) -> str:
    package = (getattr(function, "__module__", None) or "builtins").split("._")[0]
    return f"{package}.{getattr(function, '__name__', function)}".removeprefix("builtins.")
