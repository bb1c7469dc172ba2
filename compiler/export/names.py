"""Users' names as C identifiers that clash with nothing in a C or C++ program."""

import ctypes
import ctypes.util
import re
from collections.abc import Iterable
from itertools import count

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
    xor xor_eq
"""
# What compilers and standard headers define as macros, though it is in lower case.
_MACROS = "complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
# What a program has at its top level, though no symbol of the C library shows it.
_GLOBALS = """
    alloca assert atexit fpclassify isfinite isnormal main offsetof signbit std unreachable va_list
"""
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())


def function_name(wish: str) -> str:
    """A function named as one of the C library's would replace it for the whole program."""
    name = _identifier(wish, "kernel")
    library = ctypes.CDLL(ctypes.util.find_library("m"))  # which brings the rest of it
    is_taken = _is_reserved(name) or name in _GLOBALS.split() or hasattr(library, name)
    return f"{name}_kernel" if is_taken else name


def parameter_names(wishes: Iterable[str]) -> list[str]:
    """They differ in more than case, since macros are named after them."""
    names: dict[str, str] = {}
    for wish in wishes:
        stem = _identifier(wish, "arg")
        candidates = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
        name = next(c for c in candidates if c.lower() not in names and not _is_reserved(c))
        names[name.lower()] = name
    return list(names.values())


def _identifier(wish: str, stem: str) -> str:
    """Capitals alone are left to macros, and leading or doubled underscores to the compiler."""
    name = "_".join(re.findall("[A-Za-z0-9]+", wish.encode("ascii", "backslashreplace").decode()))
    name = name.lower() if name.isupper() else name
    return name if name[:1].isalpha() else f"{stem}_{name}".rstrip("_")


def _is_reserved(name: str) -> bool:
    return name in _RESERVED or name.endswith("_t")
