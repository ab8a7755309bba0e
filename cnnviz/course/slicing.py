"""Static program slicing: select the top-level statements that an expression depends on.

A slice can miss a dependency, such as a mutation through an alias.
"""

import ast
import symtable
from collections.abc import Sequence
from dataclasses import dataclass

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_WILDCARD = "*"  # bound by `from module import *`, and a dependency of every expression


@dataclass(frozen=True)
class Statement:
    """A top-level statement, with the global names that it uses."""

    node: ast.stmt
    code: str
    read_names: set[str]
    bound_names: set[str]
    mutated_names: set[str]  # those in a call whose result is discarded: rows.append(row)
    is_stateless: bool  # an import or a definition, whose value a call does not mutate

    @classmethod
    def from_node(cls, node: ast.stmt) -> "Statement":
        code = ast.unparse(node)
        # symtable rejects a top-level await, which IPython accepts.
        scopes = [symtable.symtable(code.replace("await ", ""), "<cell>", "exec")]
        for scope in scopes:  # the list grows until it includes the innermost scopes
            scopes += scope.get_children()
        symbols = [symbol for scope in scopes for symbol in scope.get_symbols()]
        symbols = [symbol for symbol in symbols if symbol.is_global()]
        read_names = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
        bound_names = {
            symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()
        }
        mutated_names = set()
        for child in () if isinstance(node, _DEFINITIONS) else ast.walk(node):
            match child:
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    bound_names.add(_get_root_name(child))
                case ast.Expr(ast.Call(function, arguments)):
                    mutated_names |= {_get_root_name(function), *map(_get_root_name, arguments)}
                case ast.alias("*"):
                    bound_names.add(_WILDCARD)
        has_global = any(isinstance(child, ast.Global) for child in ast.walk(node))
        is_stateless = isinstance(node, (*_DEFINITIONS, ast.Import, ast.ImportFrom))
        if has_global:
            read_names |= bound_names
        return cls(
            node, code, read_names, bound_names, mutated_names, is_stateless and not has_global
        )


def slice_statements(statements: Sequence[Statement], code: str) -> list[int]:
    """Return the indices of the `statements` that `code` depends on, directly or not."""
    stateless_names = {
        name for statement in statements if statement.is_stateless for name in statement.bound_names
    }
    names = {_WILDCARD}.union(
        *(Statement.from_node(node).read_names for node in ast.parse(code).body)
    )
    while True:
        indices = [
            index
            for index, statement in enumerate(statements)
            if names & (statement.bound_names | (statement.mutated_names - stateless_names))
        ]
        new_names = set().union(*(statements[index].read_names for index in indices)) - names
        if not new_names:
            return indices
        names |= new_names


def _get_root_name(node: ast.expr) -> str:
    """Return "conv" for `conv.weight[0]`, and "" for an expression that starts with no name."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
