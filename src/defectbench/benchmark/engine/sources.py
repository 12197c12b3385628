"""Digests of source code: a file with all that it imports from its own project. Comments and layout do not count."""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from defectbench.runtime import memo
from defectbench.runtime.hashing import digest, file_digest

PACKAGE = Path(__file__).parents[2]
PLUMBING = {
    *(f"runtime/{name}.py" for name in ("progress", "errors", "files", "cores", "downloads", "kernel_check")),
    "runtime/memo.py",
    *(f"networks/{name}.py" for name in ("hub", "layouts")),
}
"""These cannot change a result."""
DATA_SUFFIXES = (
    *(".json", ".yaml", ".yml", ".toml", ".npy", ".npz", ".h5", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"),
    *(".pt", ".pth", ".ckpt", ".bin", ".onnx", ".safetensors"),
)
"""Files that count wherever a plug-in names them. Compiled libraries read such files, which `reads` cannot see."""


@dataclass(frozen=True)
class _Source:
    digest: str
    imports: tuple[Path, ...]
    texts: tuple[str, ...]
    """The short strings of a plug-in's file."""


def source_digest(*roots: str) -> str:
    """Of the code behind `roots`, which are `.py` files or this package's modules."""
    return digest(sorted(source.digest for source in _sources(roots).values()))


def plugin_digest(file: str) -> str:
    """Of a plug-in's own code and the data files that it names, without the code of this package."""
    own = {path: source for path, source in _sources([file]).items() if not path.is_relative_to(PACKAGE)}
    data = {file for path, source in own.items() for file in named_files(path.parent, source.texts) if file.is_file()}
    contents = {path: source.digest for path, source in own.items()} | {path: file_digest(path) for path in data}
    return digest({os.path.relpath(path, file): content for path, content in contents.items()})


def content_digest(path: Path) -> str:
    """Of any file. Empty if there is none."""
    if not path.is_file():
        return ""
    with suppress(SyntaxError):
        return _read(path)[0] if path.suffix == ".py" else file_digest(path)
    return file_digest(path)


def named_files(folder: Path, texts: Iterable[str]) -> list[Path]:
    """The files that these strings may name from `folder`, as in `folder / "weights" / "model.pt"`."""
    names = [os.path.expanduser(text) for text in texts if text.isprintable() and len(text.encode()) < 250]  # noqa: PTH111
    folders = [folder / name for name in names if name.strip("./") and (folder / name).is_dir()]
    found = [parent / name for parent in (folder, *folders) for name in names if name.lower().endswith(DATA_SUFFIXES)]
    return found + [path for parent in folders for part in (".", "*") for path in parent.glob(f"{part}/*.safetensors")]


def import_root(file: Path) -> Path:
    """The folder from which the file's package is imported, or the file's own folder if it is in no package."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def _sources(roots: Iterable[str]) -> dict[Path, _Source]:
    waiting = [path for root in roots for path in ([Path(root)] if root.endswith(".py") else _in_package(root))]
    found: dict[Path, _Source] = {}
    while waiting:
        path = waiting.pop()
        if path not in found and path.is_file():
            stat = path.stat()
            found[path] = _parse(path, stat.st_mtime_ns, stat.st_size)
            waiting += found[path].imports
    return found


def _module_files(folder: Path, module: str) -> list[Path]:
    """Where `module` would be below `folder`. The files need not exist: one may be added later."""
    parts = module.split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    return [folder.joinpath(*parts).with_suffix(".py"), folder.joinpath(*parts, "__init__.py")]


def _in_package(module: str) -> list[Path]:
    package, _, rest = module.partition(".")
    files = _module_files(PACKAGE, rest) if package == PACKAGE.name else []
    return [path for path in files if path.relative_to(PACKAGE).as_posix() not in PLUMBING]


@cache
def _parse(path: Path, *_version: int) -> _Source:
    is_ours = path.is_relative_to(PACKAGE)
    code, modules, texts = memo.recall(file_digest(path), lambda: _read(path)) if is_ours else _read(path)
    # A string may name a module that is run as a process or imported late.
    modules = modules + [(1, text[1:]) if text.startswith(".") else (0, text) for text in texts]
    imports = [file for level, name in modules if not level for file in _in_package(name)]
    if is_ours:
        return _Source(code, tuple(imports), ())
    return _Source(code, (*imports, *_neighbours(path, modules)), tuple(texts))


def _read(path: Path) -> tuple[str, list[tuple[int, str]], list[str]]:
    """The code's digest, its imports as (leading dots, name), and its short strings."""
    tree = ast.parse(path.read_bytes(), path)
    modules: list[tuple[int, str]] = []
    texts: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [node.module or "", *(f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)]
            modules += [(node.level, name) for name in names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) < 100:
            texts.append(node.value)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return digest(ast.unparse(tree)), modules, texts


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _neighbours(path: Path, modules: list[tuple[int, str]]) -> Iterator[Path]:
    """The files of a plug-in's own project that these imports may mean. `modules` is (leading dots, name)."""
    root = import_root(path)
    yield from (folder / "__init__.py" for folder in path.parents if root in folder.parents)
    for level, name in modules:
        if level:
            folders = list(path.parents[level - 1 : level])
        elif root.name not in ("site-packages", "dist-packages"):
            folders = [root, path.parent]
        elif name.partition(".")[0] == path.relative_to(root).parts[0]:
            folders = [root]
        else:  # an installed plug-in's neighbours are other people's libraries
            folders = []
        for folder in folders:
            yield from _module_files(folder, name)
