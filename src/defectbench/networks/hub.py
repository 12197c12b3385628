"""Finds weights by hub id or folder. What cannot be had is an error, never a substitute."""

from dataclasses import dataclass
from pathlib import Path

from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import digest, file_digest

_COMPONENTS = ("unet", "vae", "text_encoder", "tokenizer", "scheduler")
_PIPELINE_FILES = ["model_index.json", *(f"{c}/*.{e}" for c in _COMPONENTS for e in ("json", "txt", "safetensors"))]
_MODEL_FILES = ["*.json", "*.txt", "*.safetensors"]
_VARIANTS = ["*fp16*", "*non_ema*"]


@dataclass(frozen=True)
class Weights:
    """A need for pretrained weights."""

    source: str
    """A hub id or a folder."""
    setting: str
    """The setting that names them, for messages."""
    pipeline: bool = False

    def on_disk(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        if Path(self.source).expanduser().is_dir():
            return Path(self.source).expanduser().resolve()
        try:
            found = try_to_load_from_cache(self.source, "model_index.json" if self.pipeline else "config.json")
        except ValueError:  # not a well-formed hub id
            return None
        folder = Path(found).parent if isinstance(found, str) else None
        return folder if folder and not self._missing(folder) else None

    def fetch(self) -> Path:
        folder = self.on_disk() or self._download()
        if missing := self._missing(folder):
            raise self._error(f"{folder} has no {missing}")
        return folder

    def revision(self) -> str:
        """The hub commit, or a digest of a folder's files."""
        folder = self.fetch()
        if not Path(self.source).expanduser().is_dir():
            return folder.name
        patterns = [*_PIPELINE_FILES, "*/*.bin"] if self.pipeline else [*_MODEL_FILES, "*.bin", "*.pt"]
        files = sorted({path for pattern in patterns for path in folder.glob(pattern)})
        return digest([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files])

    def _missing(self, folder: Path) -> str:
        if self.pipeline and not (folder / "model_index.json").is_file():
            return "model_index.json, so it is not in diffusers format"
        for part in ("unet", "vae", "text_encoder") if self.pipeline else (".",):
            if not any(p.suffix in (".safetensors", ".bin", ".pt") for p in (folder / part).glob("*")):
                return "weights" if part == "." else f"weights in {part}/"
        return ""

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download

        patterns = _PIPELINE_FILES if self.pipeline else _MODEL_FILES
        try:
            folder = Path(snapshot_download(self.source, allow_patterns=patterns, ignore_patterns=_VARIANTS))
            if self._missing(folder):  # older repositories hold .bin files alone
                older = [pattern.replace("safetensors", "bin") for pattern in patterns]
                snapshot_download(self.source, allow_patterns=older, ignore_patterns=_VARIANTS)
        except Exception as error:  # the hub client raises a dozen unrelated classes
            raise self._error(str(error).strip().partition("\n")[0]) from error
        return folder

    def _error(self, cause: str) -> UserError:
        return UserError(
            f"Cannot get the weights '{self.source}': {cause}. Name a local copy with --set {self.setting}=FOLDER."
        )
