"""Random nests of explicit loops, with guards, scalars and early exits. All on integers, which
wrap alike in any order."""

from tests.fuzzing.array_programs import random_array


class LoopProgram:
    def __init__(self, draw):
        self.draw = draw
        self.size, self.dtype = (
            draw.choice([3, 4, 5, 8, 9]),
            draw.choice(["int32", "int64", "int32", "uint8"]),
        )
        n = self.size + 1
        shapes = {"a": (n, n), "b": (n, n), "c": (n, n), "x": (2 * n,), "y": (2 * n,)}
        self.args = {name: random_array(draw, shape, self.dtype) for name, shape in shapes.items()}
        self.args["picks"] = abs(random_array(draw, (2 * n,), "int64")) % n
        self.args["flag"] = draw.randint(0, 1)
        self.written = draw.sample(list(shapes), draw.choice([1, 1, 2]))
        self.loops = 0
        body = [
            f"s = np.{self.dtype}(1)",
            *self.loop([], ["s"]),
            *self.block([], ["s"], draw.random() < 0.3),
            "return s",
        ]
        self.source = f"def kernel({', '.join(self.args)}):\n" + "".join(
            f"    {line}\n" for line in body
        )

    def index(self, indices):
        draw = self.draw
        if not indices or draw.random() < 0.05:
            return str(draw.randint(0, 2))
        odd = [
            "{0} + 1",
            "{0} - 1",
            f"{self.size} - {{0}}",
            "{0} // 2",
            f"({{0}} + {{1}}) % {self.size}",
            "picks[{0}]",
        ]
        return draw.choice(["{0}"] * 14 + odd).format(*draw.choices(indices, k=2))

    def element(self, indices, names="abcxy"):
        name = self.draw.choice(list(names))
        rank = self.args[name].ndim
        if len(indices) >= rank and self.draw.random() < 0.5:
            return f"{name}[{', '.join(self.draw.sample(indices, rank))}]"
        return f"{name}[{', '.join(self.index(indices) for _ in range(rank))}]"

    def value(self, indices, scalars, depth=0):
        draw, chance = self.draw, self.draw.random()
        if depth > 1 or chance < 0.4:
            quiet = [name for name in "abcxy" if name not in self.written]
            if draw.random() < 0.15:
                return draw.choice(scalars)
            return self.element(indices, quiet if draw.random() < 0.8 else self.written)
        a, b = (self.value(indices, scalars, depth + 1) for _ in range(2))
        if chance < 0.5:
            return f"({a} if {self.condition(indices, scalars)} else {b})"
        return draw.choice(
            ["({} + {})", "({} * {})", "({} - {})", "max({}, {})", "({} ^ {})"]
        ).format(a, b)

    def condition(self, indices, scalars, depth=0):
        draw = self.draw
        if depth == 0 and draw.random() < 0.3:
            parts = [self.condition(indices, scalars, 1) for _ in range(2)]
            return f" {draw.choice(['and', 'and', 'or'])} ".join(parts)
        i, j = draw.choices(indices or ["1"], k=2)
        on_indices = [
            f"{i} < {draw.randint(1, self.size)}",
            f"{i} > 0",
            f"{i} <= {j}",
            f"{i} % 2 == 0",
            f"2 * {i} + {j} < {self.size}",
            f"{i} != {j}",
        ]
        return draw.choice(
            [*on_indices, "flag > 0", *[f"{self.value(indices, scalars, 2)} > 1"] * 3]
        )

    def loop(self, indices, scalars):
        draw, name = self.draw, f"i{self.loops}"
        self.loops += 1
        outer = draw.choice(indices) if indices else "2"
        unusual = [
            f"1, {self.size}",
            f"{outer}",
            f"{outer}, {self.size}",
            f"{self.size} - 1, -1, -1",
            f"0, {self.size}, 2",
            f"picks[{outer}]",
            f"picks[{outer}], picks[{outer} + 1]",
        ]
        bounds = draw.choice(
            [str(self.size)] * 7 + [str(self.size + 1)] * 3 * (len(self.written) == 1) + unusual
        )
        body = self.block([*indices, name], scalars, draw.choice([1, 1, 1, 2, 3]))
        return [f"for {name} in range({bounds}):", *indented(body)]

    def block(self, indices, scalars, count):
        lines, scalars = [], list(scalars)
        for _ in range(count):
            lines += self.statement(indices, scalars)
        return lines

    def statement(self, indices, scalars):
        draw, chance = self.draw, self.draw.random()
        if chance < (0.9, 0.65, 0.3, 0)[len(indices)] and self.loops < 5:
            return self.loop(indices, scalars)
        kind = draw.choice(
            ["store"] * 5
            + ["update"] * 5
            + ["if"] * 4
            + ["local", "local", "scalar", "scalar", "jump", "while"]
        )
        value, target = self.value(indices, scalars), self.element(indices, self.written)
        if kind == "if":
            lines = [
                f"if {self.condition(indices, scalars)}:",
                *indented(self.block(indices, scalars, 1)),
            ]
            return lines + ["else:", *indented(self.block(indices, scalars, 1))] * (
                draw.random() < 0.4
            )
        if kind == "local":
            name = f"t{draw.getrandbits(16)}"
            inner = self.block(indices, [name] * 3, 1)
            return [f"{name} = {value}", *inner, f"{target} = {name}"]
        if kind == "scalar":
            return [
                draw.choice(["{0} += {1}", "{0} = max({0}, {1})", "{0} = {1}"]).format(
                    draw.choice(scalars), value
                )
            ]
        if kind == "jump" and indices:
            jump = draw.choice(["break", "continue", "continue", "return s"])
            return [f"if {self.condition(indices, scalars)}:", f"    {jump}", f"{target} = {value}"]
        if kind == "while":
            return [f"w = {value} & 7", "while w > 1:", "    w = w // 2", f"    {target} += w"]
        return [f"{target} {draw.choice(['+=', '+=', '|=']) if kind == 'update' else '='} {value}"]


def indented(lines):
    return [f"    {line}" for line in lines]
