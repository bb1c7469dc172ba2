"""Figures and users' text, spelled for people."""

from collections.abc import Mapping
from typing import Any

# Operations for each byte from which a kernel is spoken of by its arithmetic.
_ARITHMETIC_BOUND = 8


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, scale in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.4g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ratio(slow: float, fast: float) -> str:
    return f"{slow / fast if fast else 1:.2f}x"


def rate(operations: float, nbytes: float, seconds: float) -> str:
    """By whichever says more. On integers too, a GFLOPS is a thousand million operations."""
    is_arithmetic = operations > _ARITHMETIC_BOUND * nbytes
    amount, unit = (operations, "GFLOPS") if is_arithmetic else (nbytes, "GB/s")
    return f"{figure(amount / seconds / 1e9)} {unit}" if amount and seconds else "-"


def figure(value: float) -> str:
    """To three digits, or to the unit."""
    return f"{value:,.0f}" if value >= 999 else f"{value:.3g}"


def settings(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


def printable(text: str) -> str:
    """With control characters spelled out, as Python would in a string."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )
