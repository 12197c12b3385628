"""Names weights by what they hold, so that a hub download and a local copy of it are the same weights."""

from pathlib import Path

from defectbench.runtime.files import read_json
from defectbench.runtime.hashing import DIGEST_LENGTH, digest, file_digest

UNUSED_PARTS = ("safety_checker", "feature_extractor")
WEIGHT_PATTERNS = ("*.safetensors", "*.bin", "*.pt")
"""In the order in which the loaders prefer them."""
UNREAD_CONFIG = "preprocessor_config.json"
"""Other programs add it to the hub's cache, which must not run any job again."""


def weights_digest(path: Path) -> str:
    """Of a file, of a model's weights, or of a diffusers pipeline's weights and configs. Model cards do not count."""
    if path.is_file():
        return _content(path)
    files = _weight_files(path)
    index = path / "model_index.json"
    for part in read_json(index).keys() - set(UNUSED_PARTS) if index.is_file() else ():
        files += [*_weight_files(path / part), *(path / part).glob("*.json"), *(path / part).glob("*.txt")]
    return digest(sorted(map(_content, files)))


def tree_digest(path: Path) -> str:
    """Of a file, or of a folder's files with their names. Hidden ones and model cards do not count."""
    if path.is_file():
        return _content(path)
    names = [file.relative_to(path) for file in path.rglob("*", recurse_symlinks=True) if file.is_file()]
    counted = [n for n in names if n.suffix != ".md" and not any(part.startswith((".", "__py")) for part in n.parts)]
    return digest({name.as_posix(): _content(path / name) for name in counted})


def config_digest(path: Path) -> str:
    """Of the config beside a model's weights, which some copies lack and some loaders read, and of its tokenizer."""
    files = [file for file in path.glob("*.json") if file.name != UNREAD_CONFIG]
    return digest(sorted(map(_content, files)))


def _weight_files(folder: Path) -> list[Path]:
    for pattern in WEIGHT_PATTERNS:
        # A variant, such as `model.fp16.safetensors`, is never loaded.
        if files := [path for path in folder.glob(pattern) if not path.stem.endswith((".fp16", ".non_ema"))]:
            return files
    return []


def _content(path: Path) -> str:
    """The hub's cache names a large file by its SHA-256, which spares reading gigabytes at every command."""
    link = path
    # Link by link, since that name may itself be a link to a store that all models share, under another hash.
    while link.is_symlink() and link.exists():
        link = link.parent / link.readlink()
        if link.parent.name == "blobs" and len(link.name) == 64:
            return link.name[:DIGEST_LENGTH]
    return file_digest(path)
