"""Highlighting loops, in a terminal and in the report."""

from pygments.lexer import Lexer
from pygments.lexers.python import PythonLexer
from pygments.token import Name

from autotune.compiler.ir.stmt import Kind


def loop_lexer() -> Lexer:
    """Python's, with the kinds of loop that a schedule has chosen set apart."""
    lexer = PythonLexer()
    kinds = [kind.value for kind in Kind if kind is not Kind.SERIAL]
    lexer.add_filter("highlight", names=kinds, tokentype=Name.Decorator)
    return lexer
