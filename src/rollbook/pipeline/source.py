"""A digest of the code that a stage runs: its module and all that it imports from rollbook.

The module `pages` counts with its templates.
"""

import ast
import functools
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
        return _digest_and_imports(path)[0]
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not valid Python: {error}") from None


def _path_of(module: str, package: Path) -> Path | None:
    top, *parts = module.split(".")
    if top != package.name or not parts:  # the top module only lists the public names
        return None
    base = package.joinpath(*parts)
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)


def _digest_and_imports(path: Path) -> tuple[str, list[str]]:
    """Hash what a file's tree means. `ast.dump` would differ between Python versions."""
    words: list[str] = []
    imports: list[str] = []

    def spell(node: object) -> None:
        if isinstance(node, ast.AST):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                return  # a docstring
            if isinstance(node, ast.Import):
                imports.extend(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                imports.extend([node.module, *(f"{node.module}.{a.name}" for a in node.names)])
            words.append(type(node).__name__)
            for field in node._fields:
                if (value := getattr(node, field)) is not None and value != []:
                    words.append(field)
                    spell(value)
            words.append(")")
        elif isinstance(node, list):
            for child in node:
                spell(child)
            words.append("]")
        else:
            words.append(ascii(node))

    spell(ast.parse(path.read_bytes(), str(path)))
    return digest_of("\n".join(words)), imports


_read = functools.cache(_digest_and_imports)  # a user's file may change between two calls
