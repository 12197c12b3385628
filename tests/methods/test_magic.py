from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionInpaintPipeline
from fakes import box, crack_with_a_rim, noise

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.geometry import components, warp_mask
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.magic.cama import best_centre, best_overlay, keypoints
from defectbench.methods.magic.config import MagicConfig, MaskConfig
from defectbench.methods.magic.masks import MaskGenerator, _fill_canvas, _softened, sized_like
from defectbench.methods.magic.method import Magic
from defectbench.methods.magic.sampler import anomaly_guidance, inpaint
from defectbench.methods.magic.texture import TextureTrainer
from defectbench.methods.window import WindowConfig, with_rim
from defectbench.runtime.compute import image_tensor, mask_tensor, randn_each
from defectbench.runtime.errors import UserError

CONFIG = MagicConfig(
    window=WindowConfig(64, 64, whole_frame=True),
    steps=2,
    batch=2,
    lr=1e-3,
    sample_steps=4,
    match_size=56,
    masks=MaskConfig(steps=2, batch=2, size=64, sample_steps=2, threshold=0),
)
PLAIN = replace(CONFIG, gpp_sample=False, sag=False)
IMAGE, MASK = image_tensor([noise(0, (64, 64))]), mask_tensor([box((64, 64), 13, 20, 22, 30)])


def sample(backbone, config):
    return inpaint(backbone, config, IMAGE, MASK, backbone.embed([config.prompt]), [np.random.default_rng(0)])


def test_without_its_additions_the_sampler_is_the_stock_pipeline(tiny):
    backbone, stock = Backbone.load(tiny["inpaint"]), StableDiffusionInpaintPipeline.from_pretrained(tiny["inpaint"])
    assert (backbone.factor, backbone.channels, backbone.embed([""]).shape[1]) == (8, 4, 77)
    # The stock pipeline samples the masked image's posterior where we take its mean, so it gets no width here.
    stock.vae.quant_conv.weight.data[4:], stock.vae.quant_conv.bias.data[4:] = 0, -30
    latents = randn_each((4, 8, 8), [np.random.default_rng(0)])
    options = {"num_inference_steps": 4, "guidance_scale": 7.5, "output_type": "pt"}
    theirs = stock(PLAIN.prompt, IMAGE / 2 + 0.5, MASK, latents=latents, **options).images
    torch.testing.assert_close((sample(backbone, PLAIN) / 2 + 0.5).clamp(0, 1), theirs, atol=1e-4, rtol=0)
    for addition in ("gpp_sample", "sag"):
        assert (sample(backbone, replace(PLAIN, **{addition: True})) - sample(backbone, PLAIN)).abs().max() > 1e-2


def test_guidance_in_the_mask_rises_from_the_noisiest_step():
    assert [anomaly_guidance(i, 5, 4, 7.5) for i in (0, 1, 2, 4)] == pytest.approx([4, 4.5126, 5.75, 7.5], abs=1e-4)


@pytest.mark.parametrize("rank", [0, 2])
def test_fine_tuning_changes_the_unet_or_its_adapter_and_nothing_else(tiny, support, tmp_path, rank):
    backbone = Backbone.load(tiny["inpaint"])
    trainer = TextureTrainer(backbone, replace(CONFIG, lora_rank=rank), support, 0)
    everything = torch.nn.ModuleDict({name: getattr(backbone, name) for name in ("unet", "vae", "text_encoder")})
    before = {key: value.clone() for key, value in everything.state_dict().items()}
    trainer.run(tmp_path)
    changed = [key for key, value in everything.state_dict().items() if not torch.equal(value, before[key])]
    assert changed and all(key.startswith("unet") and ("lora" in key) == bool(rank) for key in changed)


def test_textual_inversion_trains_the_embedding_alone_and_redraws_empty_masks(tiny, support, tmp_path):
    generator = MaskGenerator(Backbone.load(tiny["inpaint"]), CONFIG, support.types, 0)
    start = generator.token.embedding.detach().clone()
    generator.fit(support, tmp_path)
    assert [name for name, p in generator.named_parameters() if p.requires_grad] == ["token.embedding"]
    assert not torch.equal(generator.token.embedding, start)

    empty, full = np.zeros((48, 64), bool), box()
    batches = iter([np.stack([empty, full]), np.stack([empty]), np.stack([full])])
    generator._draw = lambda *_: next(batches)
    assert all(mask.any() for mask in generator.sample("stain", [None, None]))
    generator._draw = lambda *_: np.stack([empty])
    with pytest.raises(UserError, match="empty masks"):
        generator.sample("stain", [None])


def test_keypoints_lie_on_one_vertical_line_even_for_a_ring():
    assert keypoints(box(top=10, left=20, height=9, width=13)).tolist() == [[26, 10], [26, 14], [26, 18]]
    ring = box(top=4, left=4, height=30, width=30) & ~box(top=9, left=9, height=20, width=20)
    assert all(ring[y, x] for x, y in keypoints(ring))


def test_the_centre_is_the_best_match_on_the_candidate_line_within_the_foreground():
    maps = np.zeros((3, 40, 40))
    maps[0, 5, 10] = maps[2, 35, 10] = 1
    maps[1, 20, 30], maps[1, 8, 10], maps[1, 25, 10] = 0.9, 0.8, 0.7  # off the line; off the object; right
    assert best_centre(maps, box((40, 40), 12, 0, 28, 40)).tolist() == [10, 25]


def test_a_mask_is_turned_onto_the_references():
    upright, square = box((64, 64), 10, 40, 30, 6), box((32, 32), 9, 9, 13, 14)
    shape, matrix = best_overlay([square, box((32, 32), 13, 1, 6, 30)], upright)
    assert (warp_mask(shape, matrix, (64, 64)) == upright).all()


def test_every_switch_of_tables_5_and_6_changes_the_samples(tiny, pretrained, support, tmp_path):
    def made(**changes):
        config = replace(CONFIG, **changes)
        folder = tmp_path / str([key for key in changes if key not in config.sampling_only])
        method = Magic(config, support, 0, {"backbone": tiny["inpaint"], **pretrained})
        if not folder.exists():
            method.fit(folder)
        method.load(folder)
        return method.generate([draw(support, 0, "stain", 0)])[0].image

    full = made()
    assert (made() == full).all()
    for switch in ("gpp_train", "gpp_sample", "mask_gpp_train", "mask_gpp_sample", "sag", "cama"):
        assert (made(**{switch: False}) != full).any(), switch
    assert (made(turn=True) != full).any() and (made(placement="shared") != full).any()


def test_a_thick_shape_is_stretched_to_the_length_of_a_long_crack():
    thick, crack = np.zeros((32, 32), bool), np.zeros((300, 300), bool)
    thick[13:19, 3:29] = crack[40:240, 100:103] = True
    rows, columns = np.nonzero(sized_like(thick, crack, crack.sum()))
    assert 180 < np.ptp(columns) < 220 and 0.6 < len(rows) / crack.sum() < 1.4


def test_a_long_curved_crack_is_learned_in_one_piece():
    y, x = np.mgrid[:300, :300]
    crack = (np.abs(y - 150 - 8 * np.sin(x / 40)) < 1.7) & (np.abs(x - 150) < 120)
    (learned,) = components(_fill_canvas(crack, 32))
    assert np.ptp(np.nonzero(learned)[1]) >= 24


@pytest.mark.parametrize("swing", [20, 60, 120])
def test_a_winding_crack_outlasts_the_blur_that_it_is_learned_with(swing):
    y, x = np.mgrid[:300, :300]
    crack = (np.abs(y - 150 - swing * np.sin(x / 40)) < 1.7) & (np.abs(x - 150) < 120)
    (learned,) = components(_softened(_fill_canvas(crack, 32)) > 0.5)
    assert np.ptp(np.nonzero(learned)[1]) >= 22


@pytest.mark.parametrize("erase_rim", [True, False])
def test_without_its_rim_a_reference_is_masked_as_a_normal_image_would_be(tiny, erase_rim):
    backbone, (support, _) = Backbone.load(tiny["inpaint"]), crack_with_a_rim()
    trainer = TextureTrainer(backbone, replace(CONFIG, erase_rim=erase_rim), support, 0)
    normal, mask = image_tensor([support.normals[0].image()]), support.references[0].mask()
    mask = mask_tensor([with_rim(mask) if erase_rim else mask])
    condition = trainer.views.batch(1, np.random.default_rng(0)).condition
    assert torch.allclose(condition, backbone.condition(normal, mask, nearest=True), atol=0.02) == erase_rim
