"""Derive the constants of the math functions, and write compiler/passes/elementary/coefficients.py.

    python3 scripts/run python scripts/fit_polynomials.py

Each polynomial minimizes the worst relative error of the function that it serves. Its coefficients
are rounded one at a time, and those that remain are fitted again to make up for it.
"""

import math
import sys
import textwrap
from decimal import Decimal, getcontext
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from tests.long_double import erf, erfc

OUTPUT = Path(__file__).parents[1] / "compiler/passes/elementary/coefficients.py"
HEADER = '''"""Polynomials, lowest power first; tables; and constants in parts that add up to them.

Written by scripts/fit_polynomials.py, which says what each is.
"""

COEFFICIENTS: dict[str, dict[str, list[float]]] = '''

Long = np.longdouble
Array = Any
getcontext().prec = 80
LN2 = np.log(Long(2))


def points(low: float, high: float) -> Array:
    """Denser towards the ends, where the error of a fit swings fastest."""
    spread = (1 - np.cos(np.pi * (np.arange(600) + 0.5) / 600)) / 2
    return (low + (high - low) * spread).astype(np.float32).astype(Long)


def minimax(basis: Array, wanted: Array) -> Array:
    """Lawson's method: least squares, with ever more weight where the error is greatest."""
    orthogonal, triangle = np.linalg.qr(basis)
    weights = np.ones(len(wanted))
    for _ in range(40):
        roots = np.sqrt(weights)
        solution = np.linalg.lstsq(orthogonal * roots[:, None], wanted * roots)[0]
        weights *= np.abs(orthogonal @ solution - wanted) + 1e-300
        weights /= weights.max()
    return np.linalg.solve(triangle, solution)


class Constants:
    def __init__(self, dtype: str) -> None:
        self.type, self.is_single = np.dtype(dtype).type, dtype == "float32"
        self.found: dict[str, list[float]] = {}
        self.errors: dict[str, float] = {}

    def fit(
        self,
        name: str,
        terms: tuple[int, int],
        t: Array,
        factor: Array,
        wanted: Array,
        scale: Array,
    ) -> list[float]:
        """P such that factor * P(t) is `wanted`, with errors taken relative to `scale`. `terms` is
        its length for float32 and for float64."""
        count = terms[not self.is_single]
        basis = np.stack([factor * t**power / scale for power in range(count)], axis=1)
        wanted, coefficients = wanted / scale, np.zeros(count, Long)
        # The first pass is a rough one, since the solver has only float64.
        for fixed in [0, *range(count)]:
            residual = (wanted - basis @ coefficients).astype(float)
            coefficients[fixed:] += minimax(basis[:, fixed:].astype(float), residual)
            coefficients[fixed] = self.type(coefficients[fixed])
        error = np.abs(wanted - basis @ coefficients).max() / np.finfo(self.type).eps
        self.errors[name] = float(error)
        self.found[name] = [self.type(each) for each in coefficients]
        return self.found[name]

    def fit_pieces(self, name: str, function: Any, width: float, terms: int) -> None:
        """A polynomial around each multiple of `width`: zero at the first, and 1 at the 32nd."""
        x = points(0, width / 2)
        pieces = [[0.0, *self.fit("piece", (terms - 1, 0), x, x, function(x), function(x))]]
        for middle in np.arange(1, 31) * width:
            x = points(middle - width / 2, middle + width / 2)
            y = function(x)
            pieces.append(self.fit("piece", (terms, 0), x - middle, np.ones_like(x), y, y))
        del self.found["piece"], self.errors["piece"]
        self.found[f"{name} pieces"] = [width, terms]
        for power, column in enumerate(zip(*pieces, [1.0] + [0.0] * terms)):
            self.found[f"{name} power {power}"] = list(column)

    def split(self, name: str, value: Decimal, *bits: int | None, down: bool = False) -> None:
        """Parts with so many significant bits each; None for all that the type has."""
        rest, self.found[name] = Fraction(value), []
        for count in bits:
            unit = Fraction(2) ** (math.frexp(rest)[1] - (count or np.finfo(self.type).nmant + 1))
            part = (math.floor if down else round)(rest / unit) * unit
            self.found[name].append(self.type(part))
            rest -= part


def exponentials(c: Constants) -> None:
    c.split("ln2", Decimal(2).ln(), None, None)
    entries = 32 if c.is_single else 16
    roots = np.exp2(np.arange(entries, dtype=Long) / entries)
    c.found["powers of two"] = list(roots.astype(c.type))
    c.found["powers of two rest"] = list(np.log(roots / roots.astype(c.type)).astype(c.type))
    for prefix, reach, terms in (("", 0.5001, (5, 10)), ("short ", 0.501 / entries, (2, 6))):
        r = points(-reach, reach)
        c.fit(f"{prefix}exp2", terms, r, r, np.expm1(r * LN2), np.exp2(r))
        r = points(-reach * math.log(2), reach * math.log(2))
        c.fit(f"{prefix}exp", terms, r, r, np.expm1(r), np.exp(r))
    c.fit("short close exp", (3, 7), r, r, np.expm1(r), np.exp(r))
    r = points(-0.3467, 0.3467)
    c.fit("expm1", (5, 10), r, r * r, np.expm1(r) - r, np.expm1(r))
    x = points(0, 1.5)
    c.fit("sinh", (4, 8), x * x, x**3, np.sinh(x) - x, np.sinh(x))
    if c.is_single:
        c.fit_pieces("tanh", np.tanh, 9 / 32, 6)


def logarithms(c: Constants) -> None:
    # Its product with any exponent is exact.
    c.split("short ln2", Decimal(2).ln(), 16 if c.is_single else 42, None)
    c.split("log10(2)", Decimal(2).log10(), None, None, down=True)
    f, s = points(-0.25, 0.5), points(0, 0.2)
    exact = 2 * np.arctanh(s)
    if c.is_single:
        c.fit("log", (8, 0), f, f * f, np.log1p(f) - f, np.log1p(f))
        # The fortieths from 3/4 on, each at its numerator's lowest bits.
        inverses = np.roll(40 / np.arange(30, 62), 30).astype(c.type)
        logs = np.log(1 / inverses.astype(Long))
        short = np.rint(logs * 2**16) / 2**16
        c.found["inverses"], c.found["logarithms"] = list(inverses), list(short.astype(c.type))
        c.found["logarithms rest"] = list((logs - short).astype(c.type))
        r = points(-1 / 60, 1 / 60)
        c.fit("short log", (4, 0), r, r * r, np.log1p(r) - r, np.log1p(r))
    else:
        c.fit("log", (0, 7), s * s, s**3, exact - 2 * s, exact)
    # What follows u + u**3 / 12, and the rounding of that twelfth. Long doubles are too short to
    # find it by subtraction.
    u, twelfth = 2 * s, Fraction(1, 12) - Fraction(float(c.type(1 / 12)))
    rest = u**3 * float(twelfth) + sum(2 * s**power / power for power in range(5, 45, 2))
    c.fit("long log", (4, 9), u * u, u**3, rest, exact)
    c.fit("cbrt", (4, 9), f, np.ones_like(f), np.cbrt(1 + f), np.cbrt(1 + f))


def circular(c: Constants) -> None:
    def arctan_of_inverse(n: int) -> Decimal:
        return sum(
            (Decimal(-1) ** k / (2 * k + 1) / n ** (2 * k + 1) for k in range(60)), Decimal()
        )

    # All positive, so that subtracting no turns leaves a zero its sign.
    half_pi = 8 * arctan_of_inverse(5) - 2 * arctan_of_inverse(239)
    c.split("half pi", half_pi, None, None, None, down=True)
    # A large angle's count of turns is rounded from a product that is itself a little off.
    r = points(0, math.pi / 4 + (0.012 if c.is_single else 0.0002))
    c.fit("sin", (3, 6), r * r, r**3, np.sin(r) - r, np.sin(r))
    c.fit("cos", (3, 6), r * r, r * r, np.cos(r) - 1, np.cos(r))
    x = points(0, 0.5)
    c.fit("asin", (5, 12), x * x, x**3, np.arcsin(x) - x, np.arcsin(x))
    x = points(0, 1)
    c.fit("atan", (8, 19), x * x, x**3, np.arctan(x) - x, np.arctan(x))


def error_functions(c: Constants) -> None:
    x, epsilon = points(0, 4 if c.is_single else 6), np.finfo(c.type).eps
    exponent = -np.where(x < 1, np.log1p(-erf(np.minimum(x, 1))), np.log(erfc(x)))
    c.fit("erf", (9, 24), x, x, exponent - x, erf(x) / (erfc(x) + 4 * epsilon))

    u = points(0, 10.2 / (10.2 + 3) if c.is_single else 27.3 / (27.3 + 3))
    x = (3 * u / (1 - u)).astype(np.float32).astype(Long)
    ratio = erfc(x) * np.exp(x * x) * (1 + x * c.type(math.sqrt(math.pi)))
    c.fit("erfc", (10, 22), x / (x + 3) - 0.5, x / (x + 3), ratio - 1, ratio)

    if c.is_single:
        c.fit_pieces("erf", erf, 1 / 8, 5)


def main() -> None:
    lines = [HEADER + "{"]
    for dtype in ("float32", "float64"):
        constants = Constants(dtype)
        for family in (exponentials, logarithms, circular, error_functions):
            family(constants)
        for name, error in constants.errors.items():
            print(f"{dtype} {name:16} {len(constants.found[name]):2} terms, {error:.3g} epsilon")
        lines.append(f'    "{dtype}": {{')
        for name, numbers in constants.found.items():
            lines += textwrap.wrap(
                f'"{name}": [{", ".join(map(str, numbers))}],',
                100,
                initial_indent=" " * 8,
                subsequent_indent=" " * 12,
                break_on_hyphens=False,
            )
        lines.append("    },")
    OUTPUT.write_text("\n".join([*lines, "}  # fmt: skip\n"]))


if __name__ == "__main__":
    main()
