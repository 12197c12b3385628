import itertools

import numpy as np
import pytest
import torch
from fakes import noise, rendered, save
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics.pairwise import cosine_similarity

from defectbench.evaluators.quality.features import extractor
from defectbench.evaluators.quality.ic_lpips import ic_lpips, lpips_vectors
from defectbench.metrics.distances import fid, kid, subset_kid
from defectbench.metrics.inception_score import inception_score
from defectbench.networks.config import NetworkSources
from defectbench.networks.vision import IMAGENET, lpips_vgg


def features(seed, n, d=24, shift=0.0):
    return np.random.default_rng(seed).normal(shift, 1, (n, d))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("n", "m"), [(5, 9), (60, 40)])
def test_fid_agrees_with_torchmetrics(n, m):
    from torchmetrics.image.fid import _compute_fid

    x, y = features(0, n), features(1, m, shift=0.3)
    moments = x.mean(0), np.cov(x.T), y.mean(0), np.cov(y.T)
    assert fid(x, y) == pytest.approx(float(_compute_fid(*map(torch.tensor, moments))), rel=1e-4)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_kid_agrees_with_clean_fid_and_torchmetrics(seed, n):
    from cleanfid.fid import kernel_distance
    from torchmetrics.image.kid import poly_mmd

    x, y = features(seed, n), features(seed + 1, n, shift=0.2)
    assert kid(x, y) == pytest.approx(kernel_distance(x, y, num_subsets=1))
    assert kid(x, y) == pytest.approx(float(poly_mmd(torch.tensor(x), torch.tensor(y))))


def test_kid_is_unbiased_for_small_unequal_samples_and_subsets_are_seeded():
    values = [kid(features(2 * i, 3), features(2 * i + 1, 11)) for i in range(2000)]
    assert abs(np.mean(values)) < 3 * np.std(values) / np.sqrt(len(values))
    x, y = features(0, 40), features(1, 30, shift=1)
    first, again = (subset_kid(x, y, 300, np.random.default_rng(0)) for _ in range(2))
    assert first == again == pytest.approx(kid(x, y), rel=0.05)


@given(st.integers(0, 1000))
def test_inception_score_agrees_with_scipy(seed):
    logits = 3 * features(seed, 12, 7)
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert inception_score(logits) == pytest.approx(np.exp(np.mean([entropy(row, p.mean(0)) for row in p])))


def test_inception_score_agrees_with_torchmetrics():
    from torchmetrics.image.inception import InceptionScore

    logits, theirs = 3 * features(0, 12, 7), InceptionScore(torch.nn.Identity(), splits=1)
    theirs.update(torch.tensor(logits))
    assert inception_score(logits) == pytest.approx(float(theirs.compute()[0]))


@pytest.mark.filterwarnings("ignore")
def test_ic_lpips_agrees_with_the_lpips_package_pair_by_pair(pretrained, monkeypatch):
    import lpips
    from safetensors.torch import load_file

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # the package's own file has torch's old format
    theirs = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    trunk = load_file(pretrained["vgg16"] / "model.safetensors")
    theirs.net.load_state_dict({key: trunk["features." + key.split(".", 1)[1]] for key in theirs.net.state_dict()})
    torch.manual_seed(0)
    centres = torch.rand(3, 1, 3, 32, 32) * 2 - 1
    images = [(centres[k] + 0.2 * torch.randn(1, 3, 32, 32)).clamp(-1, 1) for k in (0, 0, 0, 1, 1, 2)]
    with torch.no_grad():
        nearest = [np.argmin([float(theirs(image, centre)) for centre in centres]) for image in images]
        clusters = [[image for image, k in zip(images, nearest, strict=True) if k == c] for c in range(3)]
        means = [np.mean([float(theirs(*p)) for p in itertools.combinations(c, 2)]) for c in clusters if len(c) > 1]
    metric = lpips_vgg(pretrained["vgg16"])
    vectors = lpips_vectors(metric, torch.cat(list(centres)))
    assert ic_lpips(vectors, lpips_vectors(metric, torch.cat(list(images)))) == pytest.approx(np.mean(means), rel=1e-4)
    assert ic_lpips(vectors, lpips_vectors(metric, images[0])) is None


@pytest.mark.filterwarnings("ignore")
def test_inception_features_are_those_of_clean_fids_own_pipeline(tmp_path, monkeypatch):
    import torchvision
    from cleanfid import inception_pytorch
    from cleanfid.fid import get_files_features

    torch.manual_seed(0)
    random = torchvision.models.inception_v3(num_classes=1008, aux_logits=False, init_weights=False)
    for layer in random.modules():
        if isinstance(layer, torch.nn.Conv2d):  # or the image would fade out on its way
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(random.state_dict(), tmp_path / "pt_inception-2015-12-05-6726825d.pth")
    ours = extractor("inception", {"inception": tmp_path})([noise(0), noise(1) // 2], 0)

    monkeypatch.setattr(inception_pytorch, "load_state_dict_from_url", lambda *_, **__: random.state_dict())
    network = inception_pytorch.InceptionV3(resize_input=False, normalize_input=False).eval()

    def model(images):  # scaled as in clean-fid's `clean` mode
        return network((images - 128) / 128)[0].flatten(1)

    paths = [str(save(tmp_path / "a.png", noise(0))), str(save(tmp_path / "b.png", noise(1) // 2))]
    theirs = get_files_features(paths, model, num_workers=0, device=torch.device("cpu"), verbose=False)
    assert not np.allclose(*theirs, rtol=0.05)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_local_is_and_kid_on_real_inception_weights_agree_with_timm_and_torchmetrics():
    import timm
    from safetensors.torch import load_file
    from torchmetrics.image.inception import InceptionScore
    from torchmetrics.image.kid import poly_mmd
    from torchvision import transforms

    weights = {"inception_v3": NetworkSources().weights("inception_v3").fetch()}
    theirs = timm.create_model("inception_v3.tv_in1k").eval()
    theirs.load_state_dict(load_file(weights["inception_v3"] / "model.safetensors"), strict=False)
    images = [rendered(0, "stain").image(), rendered(1, "crack").image()[20:60, 20:60], noise(0), noise(1) // 3]

    def inputs(mean, std):
        steps = [transforms.ToPILImage(), transforms.Resize((299, 299)), transforms.ToTensor()]
        return torch.stack([transforms.Compose([*steps, transforms.Normalize(mean, std)])(image) for image in images])

    with torch.no_grad():
        logits = theirs(inputs(theirs.pretrained_cfg["mean"], theirs.pretrained_cfg["std"]))
        # MAGIC's script standardises with ImageNet's statistics.
        pooled = theirs.forward_head(theirs.forward_features(inputs(*IMAGENET)), pre_logits=True).double()
    score = InceptionScore(torch.nn.Identity(), splits=1)
    score.update(logits)
    ours = extractor("inception_v3", weights, logits=True)(images, 0)
    np.testing.assert_allclose(ours, logits, atol=1e-3)
    assert inception_score(ours) == pytest.approx(float(score.compute()[0]), rel=1e-3)
    ours = extractor("inception_v3", weights)(images, 0)
    assert kid(ours[:2], ours[2:]) == pytest.approx(float(poly_mmd(pooled[:2], pooled[2:])), rel=1e-3)


def test_kid_on_dinov2_is_that_of_the_cosines_of_its_features(pretrained):
    images = [rendered(0).image(), rendered(1).image(), noise(0), noise(1)]
    found = extractor("dinov2", pretrained)(images, 56)
    kernel = (cosine_similarity(found) + 1) ** 3
    assert kid(found[:2], found[2:]) == pytest.approx(kernel[0, 1] + kernel[2, 3] - 2 * kernel[:2, 2:].mean(), rel=1e-3)
