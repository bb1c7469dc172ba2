"""Writing LLVM IR as text: modules, functions, control flow and value numbering."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count

from autotune.compiler.ir.expr import Fault


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.functions: list[Function] = []
        self.faults: list[Fault] = []

    def status(self, faults: Sequence[Fault]) -> int:
        """The number by which a kernel reports the first of `faults`. The others follow it."""
        for start in range(len(self.faults)):
            if self.faults[start : start + len(faults)] == list(faults):
                return start + 1
        self.faults += faults
        return len(self.faults) - len(faults) + 1

    def function(self, header: str) -> Function:
        self.functions.append(Function(self, header))
        return self.functions[-1]

    def __str__(self) -> str:
        # Without these, LLVM cuts 512-bit vectors in two on CPUs where it prefers 256.
        wide = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
        attributes = f"attributes #0 = {{ nounwind {wide} }}"
        parts = [*map(str, self.functions), *self.declarations.values(), attributes]
        return "\n".join(parts) + "\n"


class Function:
    """Operands are text. Those that `call` takes start with their type, as in `i64 %3`."""

    def __init__(self, module: Module, header: str) -> None:
        self.module = module
        self._prologue = [f"define {header} #0 {{", "start:"]
        self._lines: list[str] = []
        self._numbers = count()
        self._block = "start"
        # The pure instructions that dominate the current point, oldest first.
        self._available: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n".join([*self._prologue, *self._lines, "}\n"])

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """Like `value`, for an instruction that gives the same result wherever it is repeated."""
        if (name := self._available.get(instruction)) is None:
            name = self._available[instruction] = self.value(instruction)
        return name

    def call(self, result: str, callee: str, *args: str, pure: bool = False) -> str:
        """Call a function pointer, or a named function, which is declared if it is outside."""
        if callee.startswith("@") and callee not in self.module.declarations:
            types = ", ".join(_type_of(arg) for arg in args)
            self.module.declarations[callee] = f"declare {result} {callee}({types})"
        instruction = f"call {result} {callee}({', '.join(args)})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.pure(instruction) if pure else self.value(instruction)

    def alloca(self, nbytes: int, align: int = 8) -> str:
        name = f"%v{next(self._numbers)}"
        self._prologue.append(f"  {name} = alloca [{nbytes} x i8], align {align}")
        return name

    @cached_property
    def spill(self) -> str:
        """A slot for one vector of indices, to be written and read back at once."""
        return self.alloca(8 * 256, 64)

    def offset(self, pointer: str, amount: int | str, unit: str = "i8") -> str:
        if amount == 0:
            return pointer
        return self.pure(f"getelementptr {unit}, ptr {pointer}, i64 {amount}")

    def field(self, kind: str, pointer: str, at: int) -> str:
        """Load the field that lies `at` bytes into a structure."""
        return self.value(f"load {kind}, ptr {self.offset(pointer, at)}")

    def array(self, items: list[str]) -> str:
        """Put pointers and 64-bit integers, each with its type, side by side on the stack."""
        start = self.alloca(8 * max(len(items), 1))
        for position, item in enumerate(items):
            self.do(f"store {item}, ptr {self.offset(start, 8 * position)}")
        return start

    def label(self, hint: str) -> str:
        return f"{hint}{next(self._numbers)}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def leave_unless(self, condition: str, label: str) -> None:
        onward = self.label("on")
        self.do(f"br i1 {condition}, label %{onward}, label %{label}")
        self.begin(onward)

    def _expect(self, condition: str, likely: str, unlikely: str) -> None:
        self.do(f"br i1 {condition}, label %{likely}, label %{unlikely}, !prof !0")
        self.module.declarations["!0"] = '!0 = !{!"branch_weights", i32 100000, i32 1}'

    def usually(self, condition: str, operand: str, otherwise: Callable[[], str]) -> str:
        """`operand`; or in the rare case that `condition` fails, what `otherwise` emits."""
        key = f"usually {condition}, {operand}"
        if key not in self._available:
            before, rare, end = self._block, self.label("rare"), self.label("end")
            self._expect(condition, end, rare)
            self.begin(rare)
            with self._scope():
                other, last = otherwise(), self._block
            self.do(f"br label %{end}")
            self.begin(end)
            kind = _type_of(operand)
            usual = operand.removeprefix(kind).strip()
            self._available[key] = self.value(
                f"phi {kind} [{usual}, %{before}], [{other}, %{last}]"
            )
        return self._available[key]

    def return_unless(self, condition: str, status: str) -> None:
        onward, failed = self.label("on"), self.label("failed")
        self._expect(condition, onward, failed)
        self.begin(failed)
        self.do(f"ret i32 {status}")
        self.begin(onward)

    def fail_unless(self, condition: str, fault: Fault) -> None:
        self.return_unless(condition, str(self.module.status([fault])))

    def branch(
        self, condition: str, then: Callable[[], object], otherwise: Callable[[], object] | None
    ) -> None:
        yes, no, end = self.label("then"), self.label("else"), self.label("end")
        self.do(f"br i1 {condition}, label %{yes}, label %{no if otherwise else end}")
        for label, arm in ((yes, then), (no, otherwise)):
            if arm:
                self.begin(label)
                with self._scope():
                    arm()
                self.do(f"br label %{end}")
        self.begin(end)

    @contextmanager
    def loop(self, start: str, stop: str) -> Iterator[tuple[str, str]]:
        """Yields the index, and the label by which to leave early."""
        body, latch, end = self.label("loop"), self.label("latch"), self.label("done")
        self.do(f"br i1 {self.pure(f'icmp slt i64 {start}, {stop}')}, label %{body}, label %{end}")
        before = self._block
        self.begin(body)
        index = self.value(f"phi i64 [{start}, %{before}], [%{latch}.next, %{latch}]")
        with self._scope():
            yield index, end
        self.do(f"br label %{latch}")
        self.begin(latch)
        self.do(f"%{latch}.next = add nsw i64 {index}, 1")
        more = self.value(f"icmp ne i64 %{latch}.next, {stop}")
        self.do(f"br i1 {more}, label %{body}, label %{end}")
        self.begin(end)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outside = len(self._available)
        yield
        while len(self._available) > outside:
            self._available.popitem()


def _type_of(operand: str) -> str:
    return operand[: operand.index(">") + 1] if operand[0] == "<" else operand.split()[0]
