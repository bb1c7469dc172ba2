"""The C header of an exported kernel: its declaration, and all that a caller must know."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from autotune.compiler.codegen.statements import Emitted
from autotune.compiler.export.features import checked_features
from autotune.compiler.export.interface import Interface, Parameter, Role
from autotune.compiler.export.wrapper import Status, messages
from autotune.compiler.ir.types import Buffer, DType, dense
from autotune.compiler.target import Target

FIRST_LINE = "/* Written by autotune compile. Do not edit. */\n"

_WIDTH = 96
# C has no portable float16, so one is passed as its bits.
_TYPES = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
_TEMPLATE = """\
{first_line}
{about}
#ifndef AUTOTUNE_{name}_H
#define AUTOTUNE_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifndef AUTOTUNE_STATUSES
#define AUTOTUNE_STATUSES
enum {{
{statuses}
}};
#endif

/* The elements that each array spans. */
{lengths}

#ifdef __cplusplus
extern "C" {{
#endif

{contract}
{prototype};

/* What a status of {name} means. The text is static. */
const char *{name}_error(int);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header(name: str, about: str, interface: Interface, kernel: Emitted, target: Target) -> str:
    arrays = [each for each in interface.parameters if each.role is not Role.VALUE]
    return _TEMPLATE.format(
        first_line=FIRST_LINE,
        about=_comment(_about(about, kernel, target)),
        name=name,
        statuses=",\n".join(f"    AUTOTUNE_{each.name} = {each.value}" for each in Status),
        lengths="\n".join(
            f"#define {f'{name}_{each.name}'.upper()}_LENGTH {len(range(*each.buffer.span))}"
            for each in arrays
        ),
        contract=_comment(_contract(interface, kernel, target)),
        prototype=prototype(name, interface),
    )


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype}_t")


def prototype(name: str, interface: Interface) -> str:
    return f"int {name}({', '.join(map(_declaration, interface.parameters)) or 'void'})"


def _declaration(parameter: Parameter) -> str:
    const, pointer = "const " * (parameter.role is Role.INPUT), parameter.role is not Role.VALUE
    return f"{const}{c_type(parameter.buffer.dtype)} {'*' * pointer}{parameter.name}"


def _about(about: str, kernel: Emitted, target: Target) -> Iterator[str]:
    yield from (about, "")
    yield f"For {target.triple} with {' '.join(checked_features(target))}."
    yield "Link with -lm -pthread. Any thread may call it at any time, and so may a forked child."
    if target.threads > 1:
        yield (
            f"It runs on up to {target.threads} threads, the caller's among them, from one pool "
            "that all of a program's kernels share."
        )
    if kernel.scratch:
        yield f"It allocates {kernel.scratch} bytes of scratch, which later calls reuse."


def _contract(interface: Interface, kernel: Emitted, target: Target) -> Iterator[str]:
    yield (
        "The caller owns every array, and passes the address of its element at index 0. An array "
        "that is written must overlap no other. Those that start on 64 bytes are the fastest."
    )
    yield ""
    width = max((len(each.name) for each in interface.parameters), default=0)
    for each in interface.parameters:
        yield f"  {each.name:<{width}}  {each.role.value}: {_layout(each.layout)}"
    if interface.constants:
        yield from ("", "Built in, with the values that they had on export:")
        for buffer, array in interface.constants.items():
            yield f"  {buffer!r}" if buffer.shape else f"  {buffer.name} = {array}"
    yield from (
        "",
        "Returns 0, or one of these; only after a positive one has it written anything:",
    )
    for status, text in messages(kernel, target).items():
        if status:
            is_shared = status < 0
            yield f"  {status:>3}  " + (f"AUTOTUNE_{Status(status).name}" if is_shared else text)


def _layout(buffer: Buffer) -> str:
    element = f"{buffer.dtype}{' as its bits' * (buffer.dtype.name == 'float16')}"
    if not buffer.shape:
        return f"one {element}"
    steps = zip(buffer.shape, buffer.strides, dense("", buffer.shape, buffer.dtype).strides)
    is_dense = not buffer.size or all(n == 1 or own == usual for n, own, usual in steps)
    order = "row-major" if is_dense else f"NOT row-major: strides {buffer.strides} in elements"
    return f"{' x '.join(map(str, buffer.shape))} of {element}, {order}"


def _comment(paragraphs: Iterable[str]) -> str:
    """Whatever a user's text holds, it neither ends the comment nor forms a trigraph."""
    lines = []
    for text in paragraphs:
        text = text.encode("unicode_escape").decode()
        text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
        hang = " " * 7 * text.startswith(" ")
        lines += textwrap.wrap(text, _WIDTH, subsequent_indent=hang, break_on_hyphens=False) or [""]
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])
