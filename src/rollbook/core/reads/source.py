"""What a user's code adds to a key: its source, and the versions of packages that it imports."""

import ast
import functools
import importlib.util
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from rollbook.core.digests import digest_of
from rollbook.core.errors import UsageError
from rollbook.core.places import PROJECT_CODE

# As for the built-in stages, an upgrade of these is no reason to build again.
_GENERAL_LIBRARIES = frozenset({"rollbook", "numpy", "scipy", "torch", *sys.stdlib_module_names})


class Code(NamedTuple):
    """Some plugins, with all that they import from the project or from their own package."""

    digest: str
    packages: dict[str, str]  # versions
    files: list[Path]


def code_of(plugins: Iterable[Path]) -> Code:
    """Hash the source. Comments, docstrings, layout and the files' places do not count."""
    digests: dict[Path, str] = {}
    outside: set[str] = set()
    for plugin in plugins:
        if not plugin.is_file():  # a notebook's cell, whose work can never be taken for current
            digests[plugin] = uuid.uuid4().hex
            continue
        waiting = [plugin.resolve()]
        while waiting:
            if (file := waiting.pop()) not in digests:
                digests[file], imports = _read(file)
                for module, _ in imports:
                    waiting += (found := list(_files_of(module, file, plugin.resolve())))
                    outside.update(() if found else [module.partition(".")[0]])
    names = sorted(outside - _GENERAL_LIBRARIES - {""})
    versions = {name.replace("_", "-"): known for name in names if (known := _version(name))}
    return Code(
        digest_of(sorted((file.name, each) for file, each in digests.items())),
        versions,
        list(digests),
    )


def syntax_digest(file: Path) -> str:
    """Hash one Python file, without its comments, docstrings and layout."""
    return _read(file)[0]


def imports_of(file: Path, *, lazy: bool) -> list[str]:
    """List the dotted names that a Python file imports, and with `lazy` those in its functions.

    A relative name starts with its dots.
    """
    with suppress(UsageError):  # it does not parse
        return [name for name, is_lazy in _read(file)[1] if lazy or not is_lazy]
    return []


@functools.cache
def _version(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def _files_of(module: str, importer: Path, plugin: Path) -> Iterator[Path]:
    """Find the user's files that an import runs, without running any."""
    name = module.lstrip(".")
    parts, dots = name.split(".") if name else [], len(module) - len(name)
    if dots:
        roots = list(importer.parents[dots - 1 : dots])
    elif parts[0] == "rollbook":
        return
    else:
        top = next(each for each in (plugin, *plugin.parents) if not _is_package(each.parent))
        is_installed = top.parent.name in ("site-packages", "dist-packages")
        roots = [PROJECT_CODE.resolve(), Path.cwd(), *_editable_root(parts[0])]
        roots += [top.parent] if not is_installed or parts[0] == top.stem else []
    for root in roots:
        for depth in range(not dots, len(parts) + 1):
            base = root.joinpath(*parts[:depth])
            candidates = [base / "__init__.py"]
            if depth:
                candidates.append(base.with_name(f"{base.name}.py"))
            yield from (each.resolve() for each in candidates if each.is_file())


def _editable_root(package: str) -> list[Path]:
    """Give the folder that holds a package of the project which is installed with `pip -e`."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package)
        file = Path(spec.origin).resolve() if spec and spec.has_location and spec.origin else None
        if file and file.is_relative_to(Path.cwd()) and not file.is_relative_to(sys.prefix):
            return [] if "site-packages" in file.parts else [file.parents[file.stem == "__init__"]]
    return []


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() and folder != folder.parent


def _read(path: Path) -> tuple[str, list[tuple[str, bool]]]:
    return _parse(path, path.read_bytes())


@functools.cache
def _parse(path: Path, source: bytes) -> tuple[str, list[tuple[str, bool]]]:
    """Hash what a file's tree means, and list its imports with whether each is in a function.

    `ast.dump` would differ between versions of Python.
    """
    words: list[str] = []
    imports: list[tuple[str, bool]] = []

    def spell(node: object, is_lazy: bool = False) -> None:
        if isinstance(node, ast.AST):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                return  # a docstring
            if isinstance(node, ast.Import):
                imports.extend((alias.name, is_lazy) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = "." * node.level + (f"{node.module}." if node.module else "")
                imports.extend((base + alias.name, is_lazy) for alias in node.names)
            words.append(type(node).__name__)
            for field in node._fields:
                if (value := getattr(node, field)) is not None and value != []:
                    words.append(field)
                    spell(value, is_lazy or isinstance(node, ast.FunctionDef))
            words.append(")")
        elif isinstance(node, list):
            for child in node:
                spell(child, is_lazy)
            words.append("]")
        else:
            words.append(ascii(node))

    try:
        spell(ast.parse(source, str(path)))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid Python: {error}") from None
    return digest_of("\n".join(words)), imports
