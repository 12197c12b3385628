from copy import deepcopy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from fakes import box, noise, rendered
from torchvision.ops import sigmoid_focal_loss
from torchvision.transforms.functional import gaussian_blur

from defectbench.datasets.picture import Support, from_arrays
from defectbench.evaluators import encoder as encoder_module
from defectbench.evaluators.contract import Task
from defectbench.evaluators.encoder import Encoder
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.decoder import Decoder, pixel_features
from defectbench.evaluators.segmenter.draem import DraemUNet, focal_loss
from defectbench.evaluators.segmenter.frozen import zoom_for_thin_defects
from defectbench.evaluators.segmenter.training import evaluate, image_score
from defectbench.evaluators.views import Scale
from defectbench.networks.vision import resnet, resnet_stages, unet
from defectbench.runtime.compute import image_tensor

SMALL = SegmenterConfig(model="resnet18", size=96, crop=48, views=16, steps=60, batch=16, lr=5e-3)


def test_the_protocols_unet_has_draems_parameter_count():
    with torch.device("meta"):
        network = DraemUNet()
        logits = network(torch.empty(8, 3, 256, 256))
        logits.sum().backward()
    assert logits.shape == (8, 1, 256, 256)
    assert sum(p.numel() for p in network.parameters() if p.grad is not None) == 28_372_418


def test_focal_loss_and_image_score_agree_with_torch():
    torch.manual_seed(0)
    logits, masks = torch.randn(1, 1, 256, 256), (torch.rand(1, 1, 256, 256) < 0.1).float()
    assert focal_loss(logits, masks).item() == pytest.approx(
        sigmoid_focal_loss(logits, masks, -1, 2, "mean").item(), rel=1e-5
    )
    expected = F.avg_pool2d(logits.sigmoid(), 21, 1, 10).max()
    assert image_score(logits.sigmoid()[0, 0].double().numpy(), 256) == pytest.approx(float(expected), rel=1e-5)


def test_under_bf16_draems_logits_do_not_tie():
    torch.manual_seed(0)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        logits = DraemUNet()(torch.rand(2, 3, 32, 32))
    assert logits.dtype == torch.float32 and len(logits.unique()) > 0.99 * logits.numel()


def test_the_encoder_gives_torchvisions_features(pretrained):
    encoder, images = Encoder("resnet18", pretrained["resnet18"]), [noise(0)]
    theirs = resnet_stages(resnet("resnet18", pretrained["resnet18"]), image_tensor(images), 3)
    torch.testing.assert_close([encoder.stem(images), *encoder(images)], [theirs[0], *theirs], rtol=1e-3, atol=1e-3)


def test_the_decoders_map_is_what_it_gives_pixel_by_pixel_in_training():
    torch.manual_seed(0)
    levels = [torch.rand(1, 3, 64 // stride, 64 // stride) for stride in (2, 4, 8, 16)]
    pixels = pixel_features(levels, torch.cartesian_prod(*[torch.arange(0.0, 64, 2)] * 2).flip(1)[None])
    decoder = Decoder(pixels).eval()
    torch.nn.init.normal_(decoder.head.weight)
    expected = gaussian_blur(decoder(pixels).view(1, 1, 32, 32), [5, 5], [1.0, 1.0])
    torch.testing.assert_close(decoder.maps(levels)[..., ::2, ::2], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("thickness", "size", "zoom"), [(30, 128, 1), (3, 128, 2), (30, 32, 2)])
def test_frames_are_enlarged_for_defects_that_are_thin_at_the_judges_size(thickness, size, zoom):
    reference = from_arrays("a", "a", noise(0, (128, 128)), box((128, 128), height=thickness, width=90))
    task = Task(support=Support("part", (), (reference,)))
    assert zoom_for_thin_defects(task, Scale.of([reference], size), max_zoom=2) == zoom


@pytest.fixture
def task(support, pretrained):
    shams = [from_arrays(p.name, p.label, support.normals[0].image(), p.mask()) for p in support.references]
    return Task(
        support=support,
        synthetic=tuple(shams),
        test_defects=tuple(rendered(50 + i, kind) for i, kind in enumerate(["particle", "stain"] * 2)),
        test_normals=(rendered(60, size=(70, 130)),),
        weights=pretrained,
    )


def pixel_ap(task, config, folder, *trainings):
    scores = evaluate(replace(task, trainings=trainings), config, folder)
    return {score.training: score.value for score in scores if score.metric == "pixel_ap" and not score.defect_type}


def test_the_score_follows_the_arms_data_and_not_what_ran_before(task, tmp_path):
    pixel_ap(replace(task, seed=1, synthetic=task.references), SMALL, tmp_path / "other", "real+synthetic")
    after_others = pixel_ap(task, SMALL, tmp_path / "all", "real", "synthetic", "real+synthetic")
    assert after_others["real"] > after_others["synthetic"] + 20
    encoder_module._memory.clear()
    assert pixel_ap(task, SMALL, tmp_path / "alone", "real+synthetic").items() <= after_others.items()


def test_the_unet_learns_from_defects_and_trains_every_weight(task, tmp_path, monkeypatch):
    config, before = replace(SMALL, model="unet", crop=32, steps=40, batch=8), []

    def noted(*arguments):
        network = unet(*arguments)
        before.append((network, deepcopy(network)))
        return network

    monkeypatch.setattr("defectbench.evaluators.segmenter.unet.unet", noted)
    scores = pixel_ap(task, config, tmp_path, "real", "synthetic")
    assert scores["real"] > scores["synthetic"] + 10
    trained, start = before[0]
    assert not any(map(torch.equal, trained.parameters(), start.parameters()))


def test_samples_that_are_the_references_gain_exactly_nothing(task, tmp_path):
    copied = replace(task, synthetic=task.references)
    scores = pixel_ap(copied, replace(SMALL, size=0), tmp_path, "real", "real+synthetic")
    assert scores["real"] == scores["real+synthetic"]
