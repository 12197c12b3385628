"""Finds weights by hub id or folder. What cannot be had is an error, never a substitute."""

from dataclasses import dataclass
from pathlib import Path

from defectbench.networks.content import tree_digest, weights_digest
from defectbench.networks.layouts import NEEDS, Layout, unmet_needs
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json

PINNED_REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "openai/clip-vit-base-patch32": "3d74acf9a28c67741b2f4f2ea7635f0aaf6f0268",
    "lllyasviel/control_v11p_sd15_canny": "115a470d547982438f70198e353a921996e2e819",
    "sd2-community/stable-diffusion-2-inpainting": "5f74973cbb64c8568780732c17f43eb269d63a0d",
    "stable-diffusion-v1-5/stable-diffusion-inpainting": "8a4288a76071f7280aedbdb3253bdb9e9d5d84bb",
    "stabilityai/sd-turbo": "b261bac6fd2cf515557d5d0707481eafa0485ec2",
}
"""The commit of each default model, so that a change on the hub changes no result."""

_VARIANTS = ["*fp16*", "*non_ema*"]


@dataclass(frozen=True)
class Weights:
    """A need for pretrained weights."""

    source: str
    """A folder or a hub id. `id@revision` names a commit, branch or tag."""
    setting: str
    """The setting that names them, for messages."""
    layout: Layout = "checkpoint"

    def on_disk(self) -> Path | None:
        """The user's folder, or the hub's cached copy if that has every file needed."""
        if folder := self._own_folder():
            return folder
        from huggingface_hub import try_to_load_from_cache

        repository, revision = self._on_hub()
        try:
            found = try_to_load_from_cache(repository, self._main_file(), revision=revision)
        except ValueError:  # not a well-formed hub id
            return None
        if isinstance(found, str) and not unmet_needs(self.layout, Path(found).parent):
            return Path(found).parent
        return None

    def fetch(self) -> Path:
        """A folder with every file needed, downloaded if necessary."""
        folder = self.on_disk() or self._download()
        if self.layout == "pipeline":
            if not (folder / self._main_file()).is_file():
                raise self._error(f"{folder} has no model_index.json, so it is not in diffusers format")
            if "unet" not in read_json(folder / self._main_file()):  # only the method knows what it needs of this
                return self._own_folder() or self._snapshot(None)
        if unmet := unmet_needs(self.layout, folder):
            raise self._error(f"{folder} has no {', '.join(need.describe() for need in unmet)}")
        return folder

    def revision(self) -> str:
        """The hub commit that is used. Empty for weights that are not from the hub."""
        return "" if self._own_folder() else self.fetch().name

    def content(self, path: Path) -> str:
        """A digest that is the same for every copy of the weights."""
        return weights_digest(path)

    def _own_folder(self) -> Path | None:
        folder = Path(self.source).expanduser()
        return folder.resolve() if folder.is_dir() else None

    def _on_hub(self) -> tuple[str, str]:
        repository, _, revision = self.source.partition("@")
        return repository, revision or PINNED_REVISIONS.get(repository, "main")

    def _main_file(self) -> str:
        return "model_index.json" if self.layout == "pipeline" else "config.json"

    def _download(self) -> Path:
        """The preferred form of everything, then the other forms of what the repository lacks in that form."""
        needs = NEEDS[self.layout]
        configs = sorted({f"{need.folder}/*.json" for need in needs if need.folder != "."})
        preferred = [name for need in needs for name in need.patterns(need.forms[0])]
        folder = self._snapshot([self._main_file(), *configs, *preferred])
        unmet = unmet_needs(self.layout, folder)
        if others := [name for need in unmet for form in need.forms[1:] for name in need.patterns(form)]:
            self._snapshot(others)
        return folder

    def _snapshot(self, patterns: list[str] | None) -> Path:
        from huggingface_hub import snapshot_download

        repository, revision = self._on_hub()
        try:
            found = snapshot_download(repository, revision=revision, allow_patterns=patterns, ignore_patterns=_VARIANTS)
        except Exception as error:  # the hub client raises a dozen unrelated classes
            raise self._error(str(error).strip().partition("\n")[0].rstrip(".")) from error
        return Path(found)

    def _error(self, cause: str) -> UserError:
        return UserError(
            f"Cannot get the weights '{self.source}': {cause}. Name a local copy with --set {self.setting}=FOLDER."
        )


@dataclass(frozen=True)
class AnyWeights(Weights):
    """A file, a folder or a whole hub repository, of a kind that only its user knows."""

    def on_disk(self) -> Path | None:
        return self._own_folder()

    def fetch(self) -> Path:
        return self._own_folder() or self._snapshot(None)

    def content(self, path: Path) -> str:
        return tree_digest(path)

    def _own_folder(self) -> Path | None:
        path = Path(self.source).expanduser()
        return path.resolve() if path.exists() else None

    def _error(self, cause: str) -> UserError:
        return UserError(f"{self.setting} is '{self.source}', which is no file or folder. On the hub: {cause}.")
