"""Random programs of loops, branches, jumps, views and rebinding, against Python itself."""

import importlib.util
import random

import pytest

import autotune as at
from tests.agree import agree, ints

NUMBERS, ARRAYS = "xyz", "abc"


class Writer:
    """All arrays are six int64s and all numbers are int64s, so any mix of them is valid."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def fill(self, templates, indices, depth=0):
        """One of the templates, with each of its holes filled at random."""
        choose = self.random.choice
        holes = {
            "N": lambda: choose(NUMBERS),
            "A": lambda: choose(ARRAYS),
            "K": lambda: str(self.random.randrange(-2, 5)),
            "I": lambda: self.fill(
                ["K", "N % 6", *indices * 2, *(f"{i} - 1" for i in indices)], []
            ),
            "C": lambda: self.fill(CONDITIONS, indices, depth + 1),
            "E": lambda: self.fill(LEAVES if depth > 1 else LEAVES + VALUES, indices, depth + 1),
        }
        return "".join(
            holes[letter]() if letter in holes else letter for letter in choose(templates)
        )

    def block(self, depth, indices, in_loop):
        count = self.random.randint(1, 3) + (depth == 0)
        return [line for _ in range(count) for line in self.statement(depth, indices, in_loop)]

    def statement(self, depth, indices, in_loop):
        def suite(header, indices=indices, in_loop=in_loop):
            return [header, *("    " + line for line in self.block(depth + 1, indices, in_loop))]

        draw = self.random.random() if depth < 3 else 1
        otherwise = self.random.random() < 0.3
        if draw < 0.15:
            return suite(self.fill(["if C:"], indices)) + (suite("else:") if otherwise else [])
        if draw < 0.35:
            self.loops += 1
            index = f"i{self.loops}"
            header = self.fill(LOOPS, indices).replace("@", index)
            start, step = (
                ([f"{index} = 0"], [f"    {index} += 1"]) if "while" in header else ([], [])
            )
            _, *body = suite(header, [*indices, index], True)
            return [*start, header, *step, *body, *(suite("else:") if otherwise else [])]
        return [self.fill(STATEMENTS + JUMPS * in_loop, indices)]

    def program(self):
        lines = [*self.block(0, [], False), self.fill(["return x, y, z, A"], [])]
        return "\n    ".join(["def program(a, b, c, x, y, z):", *lines])


LEAVES = ["N", "A[I]", "A[I]"]
VALUES = ["(E + E)", "(E - K)", "E * E", "E // 3", "min(E, E)", "(E if C else E)", "A.sum()"]
CONDITIONS = ["E < E", "E % 2", "I > I", "(E > 0 and E < 0)", "(I == K or E > K)"]
LOOPS = [
    *("for @ in range(6):", "for @ in range(1, 5, 2):", "for @ in range(5, I % 6, -1):"),
    *("for @ in range(I):", "for @ in (0, 3):", "for @, N in enumerate(A):", "while @ < 4 and C:"),
]
STATEMENTS = [
    *("N = E", "N += E", "N = max(N, E)", "N, N = E, E", "A[I] = E", "A[I] += E") * 2,
    *("A[I], A[I] = E, E", "A[1:] = A[:-1]", "A += A[::-1]", "A[:] = A * E", "A[A > E] = E"),
    *("A, A = A, A", "A = A + E", "A = A[::-1]", "A[A % 6] = A", "if C: return x, y, E, a"),
]
JUMPS = ["if C: break", "if C: continue"]


def load(folder, seed):
    (path := folder / f"program{seed}.py").write_text(Writer(seed).program())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.program


def check(folder, seed):
    """Whether the program compiled. One that rebinds arrays in too many ways may be refused."""
    kernel = at.jit(load(folder, seed))
    for data in range(3):
        *arrays, numbers = (ints(6, seed=4 * data + n) for n in range(4))
        try:
            agree(kernel, *arrays, *numbers[:3])
        except at.UnsupportedError:
            return False
        except Exception as error:
            error.add_note(f"seed {seed}:\n{Writer(seed).program()}")
            raise
    return True


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_random_programs_agree_with_python(tmp_path, first):
    assert sum(check(tmp_path, seed) for seed in range(first, first + 10)) >= 7
