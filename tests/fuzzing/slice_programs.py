"""Random loops of array statements, whose slices follow the loop or come from data, and whose
variables name new arrays as it goes. Integers wrap, so every order of summation is exact."""

import numpy as np

from tests.fuzzing.array_programs import random_array

# The slices of one family are equally long, where the array's end does not cut them short.
FAMILIES = [
    [":i", "n - i :", "-i or n :"],
    [": i + 1", "i::-1", "n - 1 - i :"],
    ["i:", ": n - i", "i:n"],
    ["i + 1 :", ": n - i - 1", ":i:-1"],
    ["p[i] : p[i + 1]", "lo:hi"],
    ["i : i + 3"],
    ["max(i - 2, 0) : i + 1"],
    ["i % 2 : i : 2"],
    ["x > 0", "0 < x"],
    ["m"],
    [":"],
]


class SliceProgram:
    def __init__(self, draw):
        self.draw, n = draw, draw.choice([3, 11, 12, 19])
        dtype = draw.choice(["int64", "int32", "uint8"])
        shapes = {"a": (n, n), "b": (n, n), "x": (n,), "y": (n,)}
        self.args = {name: random_array(draw, shape, dtype) for name, shape in shapes.items()}
        self.args["p"] = random_array(draw, (n + 1,), "int32") * draw.choice([1, 4])
        self.lines, self.is_nested = [], draw.random() < 0.25
        for _ in range(draw.choice([1, 1, 2, 3, 5])):
            self.family = draw.choice(FAMILIES)
            self.attempt(self.statement())

    @property
    def source(self):
        inner = ["for j in range(i):" if self.is_nested else "for j in range(1, 2):"]
        body = ["lo, hi, m = p[i], p[i + 1], y > 1", *inner, " pass"]
        body += [" " + line for line in self.lines]
        lines = ["n, s, u, v = len(x), x[0], x * 2, y + 1", "for i in range(n):"]
        lines += [*(" " + line for line in body), "return s, u, v"]
        return "def kernel(a, b, x, y, p):\n" + "".join(f" {line}\n" for line in lines)

    def attempt(self, lines):
        """Keep a statement only if NumPy takes it."""
        self.lines += lines
        exec(self.source, scope := {"np": np})
        try:
            scope["kernel"](*(array.copy() for array in self.args.values()))
        except (ValueError, IndexError, TypeError):
            del self.lines[-len(lines) :]

    def cut(self):
        return self.draw.choice(self.family)

    def place(self):
        forms = ["x[{}]", "y[{}]", "u[{}]", "a[i, {}]", "a[{}, i]", "b[j, {}]", "b[{}, j]"]
        return self.draw.choice(forms).format(self.cut())

    def vector(self, depth=2):
        if not depth or self.draw.random() < 0.3:
            return self.place()
        first, second = self.vector(depth - 1), self.vector(depth - 1)
        return self.draw.choice(
            [
                f"({first} + {second})",
                f"{first} * {second}",
                f"{first} * {self.number(0)}",
                f"np.flip({first})",
                f"np.where({first} > 0, {second}, 1)",
                f"np.cumsum({first}, dtype=x.dtype)",
                f"({self.draw.choice('ab')}[{self.cut()}][:, {self.cut()}] @ {first})",
                f"(b[:, i] @ b[:, {self.cut()}])",
                f"y[({first}) % n]",
            ]
        )

    def number(self, depth=2):
        if not depth:
            return self.draw.choice(["s", "x[i]", "a[i, j]", "3"])
        first, second = self.vector(depth - 1), self.vector(depth - 1)
        return self.draw.choice(
            [
                f"({first}) @ ({second})",
                f"({first}).sum(dtype=x.dtype)",
                f"({first}).max(initial=0)",
            ]
        )

    def statement(self):
        draw, sign = self.draw, self.draw.choice(["=", "+=", "-="])
        whole = draw.choice(["u", "v", "x", "a[i]", "u[::-1]"])
        lines = draw.choice(
            [
                *[[f"{self.place()} {sign} {self.vector()}"]] * 3,
                [f"{draw.choice(['s', 'x[i]', 'a[i, j]', 'v[j]'])} {sign} {self.number()}"],
                [f"t = {self.vector()}", f"{self.place()} = 1", f"{self.place()} {sign} t"],
                [f"a[i, {self.cut()}] = a[{self.cut()}, i] = {self.vector()}"],
                [f"a[i] {sign} {self.vector(1)} @ b[{self.cut()}]"],
                [f"a[{self.cut()}] {sign} np.outer({self.vector(1)}, {whole})"],
                [f"{draw.choice('uv')} = {whole} + {self.number(1)}"],
                [draw.choice(["u, v = v, u", "u, v = v + u, u", "v = u", "u = np.roll(v, i)"])],
            ]
        )
        if draw.random() < 0.25:
            return [f"if p[i] > {draw.randint(-2, 2)}:", *(" " + line for line in lines)]
        return lines
