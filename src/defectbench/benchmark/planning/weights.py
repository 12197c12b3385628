"""The pretrained weights that a run needs, all found before any training."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from defectbench.benchmark.config.components import Component, MethodSpec
from defectbench.networks.content import config_digest
from defectbench.networks.hub import Weights
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json

NOT_YET = "not downloaded"


@dataclass(frozen=True, kw_only=True)
class Found:
    path: Path
    content: str
    """A digest of the weights, which is the same for every copy of them."""
    configs: str = ""
    """A digest of the config files beside them, for the cache."""
    revision: str = ""
    """For records: the hub commit, or else `content`."""


def needed_weights(components: Iterable[Component]) -> list[Weights]:
    """Each of them once."""
    return list(dict.fromkeys(weights for component in components for weights in component.weights.values()))


def gather(needs: list[Weights], download: bool) -> dict[Weights, Found]:
    """One message names all that cannot be had."""
    found, errors = {}, []
    for weights in needs:
        try:
            found[weights] = _find(weights) if download or weights.on_disk() else Found(path=Path(), content=NOT_YET)
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))
    return found


def check_backbone(method: MethodSpec, found: dict[Weights, Found]) -> None:
    """Refuse a backbone that cannot inpaint, for a method that must."""
    weights = method.weights.get("backbone")
    if weights is None or not method.needs_inpainting or found[weights].content == NOT_YET:
        return
    path = found[weights].path / "unet/config.json"
    if not path.is_file() or read_json(path)["in_channels"] != 2 * read_json(path)["out_channels"] + 1:
        raise UserError(
            f"'{weights.source}' is not an inpainting model, which {method.name} needs. Change {weights.setting}."
        )


def _find(weights: Weights) -> Found:
    path = weights.fetch()
    content = weights.content(path)
    return Found(path=path, content=content, configs=config_digest(path), revision=weights.revision() or content)
