"""Where each pretrained network comes from."""

from dataclasses import dataclass

from defectbench.networks.hub import Weights
from defectbench.networks.layouts import Layout

_LAYOUTS: dict[str, Layout] = {"dinov2": "transformers", "clip": "clip", "controlnet": "diffusers"}


@dataclass(frozen=True)
class NetworkSources:
    """A hub id or a folder for each network."""

    resnet18: str = "timm/resnet18.a1_in1k"
    """A hub id or a folder, for the U-Net, the detector and Ali-AUG on `mini`."""
    resnet34: str = "timm/resnet34.a1_in1k"
    """For the classifier."""
    vgg16: str = "timm/vgg16.tv_in1k"
    """For LPIPS."""
    dinov2: str = "facebook/dinov2-small"
    """For CAMA and image quality."""
    clip: str = "openai/clip-vit-base-patch32"
    """For Ali-AUG."""
    controlnet: str = "lllyasviel/control_v11p_sd15_canny"
    """For TF-IDG."""
    inception_v3: str = "timm/inception_v3.tv_in1k"
    """For Local IS, and for KID in `magic-paper`."""
    inception: str = ""
    """A folder that holds pytorch-fid's `pt_inception-2015-12-05-6726825d.pth`; empty downloads it."""

    def weights(self, name: str) -> Weights:
        if name == "inception":
            from defectbench.networks.inception import InceptionWeights

            return InceptionWeights(self.inception, "networks.inception")
        return Weights(getattr(self, name), f"networks.{name}", _LAYOUTS.get(name, "checkpoint"))
