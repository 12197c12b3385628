"""Pretrained image networks. Each comes on the device, and frozen unless it is there to be trained."""

import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn

from defectbench.networks import inception
from defectbench.runtime.compute import freeze, to_device
from defectbench.runtime.downloads import has_checksum

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def standardise(images: Tensor, statistics: tuple[tuple[float, ...], ...] = IMAGENET) -> Tensor:
    """From [-1, 1] to the range that a network was trained on."""
    mean, std = torch.tensor(statistics, dtype=images.dtype).to(images.device, non_blocking=True)[..., None, None]
    return torch.addcmul((0.5 - mean) / std, images, 0.5 / std)


def rescale(images: Tensor, size: int) -> Tensor:
    """(B, C, H, W) images to squares, differentiably."""
    return F.interpolate(images, (size, size), mode="bilinear", antialias=True)


def _state(folder: Path) -> dict[str, Tensor]:
    if files := sorted(folder.glob("*.safetensors")):
        return load_file(files[0])
    return torch.load(min([*folder.glob("*.bin"), *folder.glob("*.pt")]), map_location="cpu", weights_only=True)


def resnet(name: str, folder: Path) -> Any:
    """torchvision's `resnet18` or `resnet34`. timm's checkpoints have the same keys."""
    network = torchvision.models.get_model(name)
    network.load_state_dict(_state(folder))
    return freeze(network)


def unet(folder: Path, width: int) -> Any:
    """A U-Net to train, on the first three stages of the ResNet-18 in `folder`. `width` is its finest level's."""
    from segmentation_models_pytorch import Unet

    widths = [8 * width, 4 * width, 2 * width, width]
    network = Unet("resnet18", encoder_depth=4, encoder_weights=None, decoder_channels=widths)
    network.encoder.load_state_dict(_state(folder))
    network.encoder.layer4 = None
    nn.init.constant_(network.segmentation_head[0].bias, -2.0)  # most pixels are good
    return to_device(network)


def resnet_stages(network: Any, images: Tensor, count: int) -> list[Tensor]:
    """The stem's output (stride 2) and that of the first `count` stages (strides 4, 8, ...)."""
    maps = [network.relu(network.bn1(network.conv1(standardise(images))))]
    features = network.maxpool(maps[0])
    for stage in (network.layer1, network.layer2, network.layer3, network.layer4)[:count]:
        features = stage(features)
        maps.append(features)
    return maps


def inception_v3(folder: Path) -> Any:
    """torchvision's Inception-v3, without its auxiliary head."""
    network = torchvision.models.inception_v3(aux_logits=False, transform_input=False, init_weights=False)
    network.load_state_dict({k: v for k, v in _state(folder).items() if not k.startswith("AuxLogits")})
    return freeze(network)


def fid_inception(folder: Path) -> nn.Module:
    """The Inception of 2015 that FID is defined on. Takes 299 px images in [-1, 1], and returns 2048 features."""
    from cleanfid import inception_pytorch

    # torch's safe loader refuses the published file's old format, so only that very file is spared it.
    is_published = has_checksum(folder / inception.FILE, inception.CHECKSUM)
    state = torch.load(folder / inception.FILE, map_location="cpu", weights_only=not is_published)
    # clean-fid builds it only together with a download of its own.
    without_download = patch.object(inception_pytorch, "load_state_dict_from_url", return_value=state)
    with without_download, warnings.catch_warnings(action="ignore"):
        network = inception_pytorch.fid_inception_v3()
    network.fc = nn.Identity()
    return freeze(network)


def lpips_vgg(folder: Path) -> Any:
    """The `lpips` package's VGG metric, its trunk filled from `folder`."""
    import lpips

    with warnings.catch_warnings(action="ignore"), torch.device("meta"):
        # Built without storage: the package would otherwise initialise VGG's 120 M unused classifier weights.
        metric = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    metric.scaling_layer = lpips.ScalingLayer()
    trunk = _state(folder)
    metric.net.load_state_dict(
        {k: trunk["features." + k.split(".", 1)[1]] for k in metric.net.state_dict()}, assign=True
    )
    # torch's safe loader refuses this old format. The file is part of an installed package, and as trusted as its code.
    heads = torch.load(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth", map_location="cpu", weights_only=False)
    metric.load_state_dict(heads, strict=False, assign=True)
    return freeze(metric)


def dinov2(folder: Path) -> Any:
    """DINOv2, as transformers defines it."""
    from transformers import Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    return freeze(Dinov2Model.from_pretrained(folder))


def clip(folder: Path) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    from transformers import CLIPModel, CLIPTokenizer

    return freeze(CLIPModel.from_pretrained(folder).float()), CLIPTokenizer.from_pretrained(folder)
