"""A digest of the code that a stage runs: its module and all that it imports from rollbook.

The module `pages` counts with its templates.
"""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.manifest import digest_of

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_digest(module: str, unused: tuple[str, ...] = (), package: Path = _PACKAGE) -> str:
    """Hash `module` and its imports, but `unused`. Comments, docstrings and layout do not count."""
    digests: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if (
            name not in digests
            and not name.startswith(unused)
            and (path := _path_of(name, package))
        ):
            digests[name], imports = _read(path)
            for template in path.parent.glob("templates/*.*") if path.stem == "pages" else ():
                if template.suffix in (".html", ".css", ".js"):
                    digests[template.name] = digest_of(template.read_text(encoding="utf-8"))
            waiting += [*imports, name.rpartition(".")[0]]
    return digest_of(digests)


def script_digest(path: Path) -> str:
    """Hash one file of a user's, without what it imports."""
    try:
        return digest_of(_plain(ast.parse(path.read_bytes(), str(path))))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not valid Python: {error}") from None


def _path_of(module: str, package: Path) -> Path | None:
    top, *parts = module.split(".")
    if top != package.name or not parts:  # the top module only lists the public names
        return None
    base = package.joinpath(*parts)
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)


@functools.cache
def _read(path: Path) -> tuple[str, list[str]]:
    tree = ast.parse(path.read_bytes(), str(path))
    return digest_of(_plain(tree)), list(_imports(tree))


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _plain(node: object) -> object:
    """Reduce a tree to what it means. `ast.dump` would differ between Python versions."""
    if isinstance(node, list):
        return [_plain(child) for child in node if not _is_docstring(child)]
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, {name: _plain(value) for name, value in fields.items()}]
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
