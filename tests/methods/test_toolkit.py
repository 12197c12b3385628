"""The toolkit beside stock transformers and diffusers, and the example that is built on it."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers.models.attention_processor import AttnProcessor
from fakes import box, read, sets

from defectbench import diffusion
from defectbench.diffusion import AttentionMaps, Backbone, Token, inpaint, mask_tensor
from defectbench.methods.mini.networks import untrained_mini

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/dreambooth.py"


@pytest.fixture(params=["mini", "inpaint", "turbo"])
def backbone(request, tiny):
    return untrained_mini() if request.param == "mini" else Backbone.load(tiny[request.param])


def test_a_token_is_a_word_of_the_vocabulary(backbone):
    token, word = Token(backbone, types=2), backbone.tokenizer("x", add_special_tokens=False).input_ids[0]
    vectors = backbone.text_encoder.get_input_embeddings().weight[[[word]],][0:1].view(1, 1, -1)
    assert torch.allclose(token(vectors, "a pit {token} here"), backbone.embed(["a pit x here"]), atol=1e-6)
    assert backbone.token_ids(["a pit x here"])[0, token.place("a pit {token} here")].tolist() == [word]
    token(token.embedding[[1]], "very " * 100 + "{token}").square().sum().backward()
    assert token.embedding.grad[1].any() and not token.embedding.grad[0].any()


def test_attention_maps_are_what_diffusers_attends_with(backbone, monkeypatch):
    maps, seen = AttentionMaps(backbone.unet), []
    for name, layer in backbone.unet.up_blocks.named_modules():
        if name.endswith("attn2"):

            def scores(*arguments, layer=layer, original=layer.get_attention_scores):
                seen.append(original(*arguments).unflatten(0, (2, layer.heads)))
                return seen[-1].flatten(0, 1)

            layer.set_processor(AttnProcessor())
            monkeypatch.setattr(layer, "get_attention_scores", scores)
    latents = torch.randn(2, backbone.unet.config.in_channels, 16, 24)
    backbone.predict(latents, 500, backbone.embed(["a pit", "a dent"]), latents[:, :0])
    layers = [each[..., 2:4].sum(3).mean(1).view(2, 1, round((each.shape[2] / 1.5) ** 0.5), -1) for each in seen]
    expected = torch.stack([torch.nn.functional.interpolate(each, (16, 24), mode="bilinear") for each in layers])
    assert torch.allclose(maps.of(slice(2, 4)), expected.mean(0), atol=1e-6)


def test_inpainting_keeps_the_latent_outside_the_mask_and_each_images_noise_is_its_own(backbone, monkeypatch):
    monkeypatch.setattr(backbone, "decode", lambda latents: latents)
    images, masks = torch.rand(2, 3, 64, 64) * 2 - 1, mask_tensor([box((64, 64), 16, 16, 16, 16)] * 2)

    def paint(count):
        rngs = [np.random.default_rng(index) for index in range(count)]
        return inpaint(backbone, images[:count], masks[:count], backbone.embed(["pit"] * count), rngs, 4, 2)

    change = (paint(2) - backbone.encode(images)).abs()
    inside = backbone.latent_mask(masks).bool().expand_as(change)
    assert change[~inside].mean() < 0.05 < change[inside].mean()
    assert torch.allclose(paint(1), paint(2)[:1], atol=1e-2)


def test_the_example_is_short_and_uses_only_documented_names():
    source, page = EXAMPLE.read_text(), (ROOT / "docs/diffusion.md").read_text()
    documented = set(re.findall(r"\w+", page + (ROOT / "docs/adding-a-method.md").read_text()))
    tree = ast.parse(source)
    used = {
        alias.name
        for node in ast.walk(tree)
        if getattr(node, "module", "").startswith("defectbench")
        for alias in node.names
    }
    used |= set(re.findall(r"(?:diffusion|backbone|views|batch|token)\.(\w+)", source))
    assert len(source.splitlines()) < 80 and used <= documented
    assert set(diffusion.__all__) <= set(re.findall(r"\w+", page))


@pytest.mark.parametrize("preset", ["quick", "fast"])
def test_the_example_paints_on_mini_and_on_stable_diffusions_structure(preset, cli, vials, tiny, tmp_path):
    settings = {
        "run.device": "cpu",
        "mini.unet_steps": 2,
        "mini.crops": 16,
        "dreambooth.steps": 2,
        "dreambooth.batch": 2,
        "dreambooth.sample_steps": 2,
    }
    if preset == "fast":
        settings |= {
            "dreambooth.backbone": tiny["inpaint"],
            "dreambooth.window.size": 64,
            "dreambooth.window.largest_size": 64,
        }
    options = "--dataset", vials, "--preset", preset, "--count", 1, "--out", tmp_path / "out", "--workers", 0
    cli("generate", "--method", f"{EXAMPLE}:DreamBooth", "--to", tmp_path / "set", *options, *sets(settings))
    image, mask = (read(tmp_path / f"set/vials/crack/{part}/0.png") for part in ("image", "mask"))
    changed = [np.atleast_3d(image != read(path)).any(2) for path in (vials / "train/good").iterdir()]
    changed = min(changed, key=np.sum)
    assert changed[mask > 0].mean() > 0.5 and changed.mean() < 0.3
