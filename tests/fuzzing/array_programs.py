"""Random NumPy functions.

Floats hold small whole numbers wherever they are summed, so every order of summation gives the
same bits, and results are compared exactly.
"""

import numpy as np

import autotune as at

DTYPES = [
    "float32",
    "float32",
    "float32",
    "float64",
    "int32",
    "int64",
    "uint8",
    "int8",
    "int16",
    "uint64",
    "bool",
]
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
MOST_ELEMENTS = 700


def random_array(draw, shape, dtype):
    """In a random memory layout."""
    random = np.random.default_rng(draw.getrandbits(32))
    order = draw.sample(range(len(shape)), len(shape)) if draw.random() < 0.2 else range(len(shape))
    steps = [draw.choice([2, -1, 3]) if draw.random() < 0.1 else 1 for _ in shape]
    base = random.integers(-4, 5, [shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
    array = base.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return np.asarray(array)


class ArrayProgram:
    def __init__(self, draw):
        self.draw, self.args, self.values, self.lines = draw, {}, {}, []
        self.dtype = draw.choice(DTYPES)
        shape = [draw.choice(SIZES) for _ in range(draw.choice([1, 2, 2, 3, 4]))]
        while np.prod(shape) > MOST_ELEMENTS:
            shape[shape.index(max(shape))] //= 2
        self.argument(shape if len(shape) > 1 else [shape[0] * draw.choice([1, 9])])
        steps = [self.binary] * 3 + [self.unary, self.reduce, self.reduce, self.view, self.matmul]
        steps += [self.window, self.shifted, self.where, self.join, self.write, self.gather]
        steps += [self.rearranged, self.summed, self.masked]
        for _ in range(draw.randint(1, 6)):
            name = draw.choice(list(self.values)[-2:])
            if self.values[name].ndim:
                self.attempt(draw.choice(steps)(name))
        results = [list(self.values)[-1], *draw.sample(list(self.values), draw.random() < 0.2)]
        body = [*self.lines, f"return {', '.join(results)}"]
        self.source = f"def kernel({', '.join(self.args)}):\n" + "".join(
            f"    {line}\n" for line in body
        )

    def argument(self, shape, dtype=None):
        name = f"a{len(self.args)}"
        dtype = dtype or (self.dtype if self.draw.random() < 0.8 else self.draw.choice(DTYPES))
        self.args[name] = random_array(self.draw, shape, dtype)
        self.values = {name: self.args[name].copy(), **self.values}
        return name

    def attempt(self, text):
        """Keep a line only if NumPy takes it, and gives a supported array of a modest size."""
        name = f"v{len(self.lines)}"
        line = text if "= " in text else f"{name} = {text}"
        scope = {key: value.copy() for key, value in self.values.items()}
        try:
            with np.errstate(all="ignore"):
                exec(line, {"np": np, "at": at, **scope}, scope)
        except (TypeError, ValueError, IndexError, OverflowError):
            return
        result = np.asarray(scope.get(name, 0))
        if result.size <= 2 * MOST_ELEMENTS:
            self.lines.append(line)
            self.values = {key: np.asarray(value) for key, value in scope.items()}

    def is_summable(self, name):
        value = self.values[name]
        if self.has_writes and value.dtype.kind == "f":
            return False
        return value.dtype.kind != "f" or bool(
            np.all((np.abs(value) < 64) & (value == np.round(value)))
        )

    @property
    def has_writes(self):
        """After a write, the copies that this class keeps no longer follow the views."""
        return any(not line.startswith(f"v{n} = ") for n, line in enumerate(self.lines))

    def partner(self, name):
        shape = self.values[name].shape
        fits = [
            key
            for key, value in self.values.items()
            if value.ndim <= len(shape)
            and all(n in (1, m) for n, m in zip(value.shape[::-1], shape[::-1]))
        ]
        if self.draw.random() < 0.5:
            return self.draw.choice(fits)
        own = [self.draw.choice([n, n, 1]) for n in shape]
        return self.argument(own[self.draw.randint(0, len(own) - 1) :])

    def binary(self, name):
        other = (
            self.partner(name) if self.draw.random() < 0.8 else self.draw.choice(["2", "3", "7"])
        )
        forms = ["{} + {}", "{} - {}", "{} * {}"] * 2 + [
            "{} / {}",
            "{} // {}",
            "{} % {}",
            "{} < {}",
        ]
        forms += [
            "np.maximum({}, {}) + 0",
            "np.minimum({}, {}) + 0",
            "{} & {}",
            "{} ^ {}",
            "{} >> {}",
            "{} << {}",
            "({} != {})",
        ]
        return self.draw.choice(forms).format(name, other)

    def unary(self, name):
        wider = "float64" if self.values[name].dtype.kind == "f" else self.draw.choice(DTYPES[:-2])
        forms = ["-{}", "abs({})", "~{}", "np.sqrt(abs({}))", "{} ** 2", "np.clip({}, 1, 3)"]
        return self.draw.choice([*forms, f"{{}}.astype('{wider}')"]).format(name)

    def where(self, name):
        return f"np.where({self.partner(name)} > 0, {name}, {self.partner(name)})"

    def reduce(self, name):
        ndim = self.values[name].ndim
        kind = self.draw.choice(
            ["max", "min", "any", "argmax", "argmin"] + ["sum"] * 4 * self.is_summable(name)
        )
        axes = tuple(self.draw.sample(range(ndim), self.draw.randint(1, ndim)))
        axis = axes[0] if kind.startswith("arg") else axes
        if self.draw.random() < 0.5:
            return f"{name} + {name}.{kind}(axis={axis}, keepdims=True)"
        return f"{name}.{kind}(axis={axis})"

    def slices(self, name):
        choices = [":", ":", "1:", ":-1", "::2", "::-1", "1::3", "0", "-1"]
        return ", ".join(self.draw.choice(choices) for _ in self.values[name].shape)

    def view(self, name):
        shape = self.values[name].shape
        order = self.draw.sample(range(len(shape)), len(shape))
        widths = [(self.draw.randint(0, 2), self.draw.randint(0, 1)) for _ in shape]
        forms = [
            f"[{self.slices(name)}]",
            f".transpose({order})",
            f".copy().reshape(-1, {self.draw.choice(shape)}) * 1",
        ]
        mode = self.draw.choice(["constant", "constant", "edge", "wrap", "reflect", "symmetric"])
        return self.draw.choice(
            [name + form for form in forms] + [f"np.pad({name}, {widths}, '{mode}')"]
        )

    def shifted(self, name):
        before = ":, " * self.draw.randrange(self.values[name].ndim)
        return f"{name}[{before}2:] + {name}[{before}1:-1] * {name}[{before}:-2]"

    def join(self, name):
        axis = self.draw.randrange(self.values[name].ndim)
        return f"np.concatenate([{name}, {name} * 2, {name}], {axis})"

    def matmul(self, name):
        if not self.is_summable(name):
            return self.unary(name)
        value = self.values[name]
        columns = [self.draw.choice(SIZES)] * (self.draw.random() < 0.9)
        other = self.argument([value.shape[-1], *columns], value.dtype.name)
        return self.draw.choice([f"{name} @ {other}", f"np.maximum({name} @ {other}, 1) * 2"])

    def window(self, name):
        shape = list(self.values[name].shape)
        axis, size, stride = (
            self.draw.randrange(len(shape)),
            self.draw.randint(2, 3),
            self.draw.randint(1, 2),
        )
        shape[axis] = (shape[axis] - size) // stride + 1
        indices = [f"i{n}" for n in range(len(shape))]
        where = ", ".join(
            f"{index} * {stride} + k" if n == axis else index for n, index in enumerate(indices)
        )
        reducer = "sum" if self.is_summable(name) else "max"
        if min(shape) < 1:
            return self.unary(name)
        element = f"lambda {', '.join(indices)}: at.{reducer}({size}, lambda k: {name}[{where}])"
        return f"at.compute({tuple(shape)}, {element})"

    def rearranged(self, name):
        axis, shift = self.draw.randrange(self.values[name].ndim), self.draw.randint(-3, 3)
        forms = [f"np.roll({name}, {shift}, {axis})", f"np.repeat({name}, 2, {axis})"]
        forms += [
            f"np.tile({name}, 2)",
            f"np.triu({name}, {shift})",
            f"np.diff({name}, axis={axis})",
        ]
        forms += [f"np.cumsum({name}, {axis})", f"np.maximum.accumulate({name}, {axis}) + 0"]
        forms += [f"np.hstack([{name}, {name}])", f"np.diagonal({name}, {shift}) * 1"]
        forms += [f"np.take_along_axis({name}, {name}.argmax({axis}, keepdims=True), {axis})"]
        forms += [f"np.lib.stride_tricks.sliding_window_view({name}, 2, {axis}).max(-1) + 0"]
        return self.draw.choice(forms)

    def summed(self, name):
        if not self.is_summable(name):
            return self.unary(name)
        value = self.values[name]
        sizes = dict(zip("abcdefg", value.shape)) | {"z": self.draw.choice(SIZES)}
        theirs = self.draw.sample(list(sizes), min(len(sizes), self.draw.randint(1, 3)))
        other = self.argument([sizes[label] for label in theirs], value.dtype.name)
        mine = "abcdefg"[: value.ndim]
        kept = [label for label in dict.fromkeys([*theirs, *mine]) if self.draw.random() < 0.5]
        taps = self.argument([3], value.dtype.name)
        product = f"np.einsum('{mine},{''.join(theirs)}->{''.join(kept)}', {name}, {other})"
        return self.draw.choice([product, product, f"np.convolve({name}.ravel(), {taps}, 'same')"])

    def masked(self, name):
        chosen = f"{name}[{name} > 1]"
        forms = [f"{chosen} = {chosen} * 2", f"{chosen} += {chosen}", f"{chosen}.min(initial=9)"]
        return self.draw.choice([*forms, f"{chosen} = {chosen}[::-1]"])

    def gather(self, name):
        indices = self.argument([self.draw.choice(SIZES)], "int32")
        return f"{name}[{':, ' * self.draw.randrange(self.values[name].ndim)}{indices}]"

    def write(self, name):
        before = ":, " * self.draw.randrange(self.values[name].ndim)
        forms = [f"{name}[{before}1:] = {name}[{before}:-1]", f"{name} += {self.partner(name)}"]
        return self.draw.choice(
            [*forms, f"{name}[{self.slices(name)}] = 1", f"{name}[{name} > 1] = 0"]
        )
