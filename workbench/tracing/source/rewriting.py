"""The same code, with a hook around each read, call and assignment.

    x, a.b           seen(x), seen(seen(a).b)
    f(x)             seen(bind(f, x)())
    a[i]             seen(bind(getitem, a, i)())
    a @ b            bind(matmul, a, b)()
    for x in a       for x in entries(a)
    a[i] = v         items(a)[i] = v
    a.b = v          attributes(a).b = v
    x += v           x = stored(bind(iadd, x, v)())

A hook returns before the real call is made, so the user's frame still makes it: tracebacks, warnings,
``super()`` and ``locals()`` are the original's. The hooks are a constant of the new code, which
therefore runs in the same globals and the same closure.
"""

import __future__

import ast
import copy
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

# Python has no syntax for a module as a constant, so its name is compiled and then replaced.
_HOOKS = "workbench.tracing.source.hooks"
_UPDATES = {
    ast.Add: "iadd", ast.Sub: "isub", ast.Mult: "imul", ast.Div: "itruediv", ast.Pow: "ipow",
    ast.FloorDiv: "ifloordiv", ast.Mod: "imod", ast.MatMult: "imatmul", ast.BitAnd: "iand",
    ast.BitOr: "ior", ast.BitXor: "ixor", ast.LShift: "ilshift", ast.RShift: "irshift",
}  # fmt: skip


class Rewritten(NamedTuple):
    """New code, the attributes that it reads, and the outer names that it may set."""

    code: CodeType
    attributes: frozenset[str]
    outer_names: frozenset[str]  # Those declared global or nonlocal.


def _hook(name: str, *args: ast.expr, keywords: Any = ()) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Constant(_HOOKS), name, ast.Load()), [*args], [*keywords])


def _operator(name: str) -> ast.expr:
    module = ast.Attribute(ast.Constant(_HOOKS), "operator", ast.Load())
    return ast.Attribute(module, name, ast.Load())


def _called(at: ast.AST, function: ast.expr, *args: ast.expr, keywords: Any = ()) -> ast.expr:
    return ast.copy_location(
        ast.Call(_hook("bind", function, *args, keywords=keywords), [], []), at
    )


class Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.attributes: set[tuple[int, str]] = set()
        self.outer_names: set[str] = set()
        self._logs: list[ast.expr] = []

    def visit(self, node: Any) -> Any:
        # A pattern must stay as it is written, and so must an annotation, which may be kept as text.
        if isinstance(node, ast.pattern | ast.arg):
            return node
        field = {ast.AnnAssign: "annotation", ast.FunctionDef: "returns"}.get(type(node))
        if field is None:
            return ast.copy_location(super().visit(node), node)
        kept = getattr(node, field)
        setattr(node, field, None)
        setattr(self.generic_visit(node), field, kept)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _hook("seen", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("attributes", node.value)
        if not isinstance(node.ctx, ast.Load):
            return node
        if node not in self._logs:
            self.attributes.add((node.lineno, node.attr))
        return _hook("seen", node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("items", node.value)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _hook("seen", _called(node, _operator("getitem"), node.value, node.slice))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        # To append to a log is not to read it.
        if isinstance(node.func, ast.Attribute) and node.func.attr == "append":
            self._logs.append(node.func.value)
        self.generic_visit(node)
        return _hook("seen", _called(node, node.func, *node.args, keywords=node.keywords))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod) and isinstance(getattr(node.left, "value", None), str):
            node.right = _hook("shown", node.right)
        is_product = isinstance(node.op, ast.MatMult)
        return _called(node, _operator("matmul"), node.left, node.right) if is_product else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if isinstance(node.target, ast.Subscript):
            node.target.value = _hook("updated", node.target.value)
        if not isinstance(node.target, ast.Name):
            return node
        old = _hook("seen", ast.Name(node.target.id, ast.Load()))
        new = _called(node, _operator(_UPDATES[type(node.op)]), old, node.value)
        return ast.Assign([node.target], _hook("stored", new))

    def visit_For(self, node: ast.For | ast.comprehension) -> Any:
        self.generic_visit(node)
        node.iter = _hook("entries", node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        self.generic_visit(node)
        if any(
            isinstance(part, ast.MatchClass)
            for case in node.cases
            for part in ast.walk(case.pattern)
        ):
            node.subject = _hook("matched", node.subject)
        return node

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.stmt:
        self.outer_names.update(node.names)
        return node

    visit_Nonlocal = visit_Global


def rewritten(code: CodeType, namespace: dict[str, Any]) -> Rewritten | None:
    """None if there is no source, or if the source on disk is no longer that of this code."""
    source = "".join(linecache.getlines(code.co_filename, namespace))
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        pairs, attributes, outer_names = _versions(
            source, code.co_filename, code.co_firstlineno, flags
        )
    except SyntaxError:
        return None
    # pytest compiles its own version of a function that asserts, so only its place can be compared.
    by_place = any("@pytest_ar" in inner.co_names for inner in _all_code(code))
    for old, new in pairs:
        if old == code or (by_place and _place(old) == _place(code)):
            lines = {line for inner in _all_code(old) for *_, line in inner.co_lines()}
            read = frozenset(name for line, name in attributes if line in lines)
            return Rewritten(new, read, outer_names)
    return None


def _place(code: CodeType) -> tuple[Any, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


@lru_cache(maxsize=64)
def _parsed(source: str) -> ast.Module:
    return ast.parse(source)


@lru_cache(maxsize=1024)
def _versions(
    source: str, file: str, line: int, flags: int
) -> tuple[list[tuple[CodeType, CodeType]], frozenset[tuple[int, str]], frozenset[str]]:
    """Each piece of code in the statements at a line, beside its rewritten version.

    Whole statements are compiled, so that closures and private names come out as in the original.
    """

    def compiled(statements: list[ast.stmt]) -> CodeType:
        module = ast.fix_missing_locations(ast.Module(statements, []))
        return compile(
            module, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True
        )

    # Python gave these warnings when it first compiled the source.
    with warnings.catch_warnings(action="ignore"):
        body = _parsed(source).body
        here = [node for node in body if _first_line(node) <= line <= (node.end_lineno or 0)]
        rewriter = Rewriter()
        new = _with_hooks(compiled([rewriter.visit(copy.deepcopy(node)) for node in here]))
        # A notebook compiles each statement alone. In a file, what is imported changes the bytecode.
        imports = [node for node in body if node not in here and _imports(node)]
        olds = compiled(here), compiled([*here, *filter(_is_not_future, imports)])
    pairs = [pair for old in olds for pair in zip(_all_code(old), _all_code(new), strict=False)]
    return pairs, frozenset(rewriter.attributes), frozenset(rewriter.outer_names)


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _imports(node: ast.stmt) -> bool:
    defines = isinstance(node, ast.FunctionDef | ast.ClassDef)
    return not defines and any(isinstance(n, ast.Import | ast.ImportFrom) for n in ast.walk(node))


def _is_not_future(node: ast.stmt) -> bool:
    return getattr(node, "module", None) != "__future__"


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


def _with_hooks(code: CodeType) -> CodeType:
    constants = [_with_hooks(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    marked = [sys.modules[_HOOKS] if type(c) is str and c == _HOOKS else c for c in constants]
    return code.replace(co_consts=tuple(marked))
