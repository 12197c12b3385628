import numpy as np
import pytest
import torch
from fakes import box

from defectbench.datasets.picture import Support, from_arrays
from defectbench.evaluators.classifier import training as classifier
from defectbench.evaluators.classifier.config import ClassifierConfig
from defectbench.evaluators.classifier.heads import Heads
from defectbench.evaluators.contract import Task


def test_the_heads_give_the_values_and_gradients_of_plain_max_pooling():
    torch.manual_seed(0)
    features = torch.rand(5, 9, 12)
    heads = Heads(features, heads=3, classes=4).eval()
    torch.nn.init.normal_(heads.weight)
    units = heads.units(heads.standardise(features)).relu().amax(1).chunk(3, 1)
    plain = torch.stack([own @ weight for own, weight in zip(units, heads.weight, strict=True)])
    ours = heads(features)
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(logits.square().sum(), heads.units.weight) for logits in (ours, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_accuracy_is_the_share_of_held_out_defects_typed_rightly(tmp_path, pretrained):
    from sklearn.metrics import accuracy_score

    def flat(label, level):
        return from_arrays(f"{label}{level}", label, np.full((48, 64, 3), level, np.uint8), box())

    references, test = (flat("dark", 10), flat("light", 240)), (flat("dark", 11), flat("dark", 239), flat("light", 241))
    task = Task(
        support=Support("", (flat("good", 125),), references),
        test_defects=test,
        trainings=("real",),
        weights=pretrained,
        prepared=tmp_path,
    )
    config = ClassifierConfig(size=64, frozen=True, steps_per_type=30, lr=3e-3)
    classifier.prepare(task, config, tmp_path)
    found = {score.defect_type: score.value for score in classifier.evaluate(task, config, tmp_path)}
    expected = 100 * accuracy_score([p.label for p in test], ["dark", "light", "light"])
    assert found == pytest.approx({"": expected, "dark": 50, "light": 100})


def test_the_classifier_meets_turned_frames_unless_its_arm_is_unaugmented(tmp_path, pretrained):
    def striped(label, period, degrees):
        y, x = np.mgrid[:64, :64]
        wave = np.sin(2 * np.pi * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))) / period)
        return from_arrays(
            f"{label}{degrees}", label, (128 + 90 * wave[..., None].repeat(3, 2)).astype(np.uint8), x < 9
        )

    # In the references the direction tells the types apart too, and in the test it misleads.
    references, test = (striped("a", 8, 0), striped("b", 14, 90)), (striped("a", 8, 90), striped("b", 14, 0))
    task = Task(
        support=Support("", (), references),
        test_defects=test,
        trainings=("real", "real-unaugmented"),
        weights=pretrained,
        prepared=tmp_path,
    )
    config = ClassifierConfig(size=64, frozen=True, rotation=True, normal_share=0, views=48, steps_per_type=50, lr=3e-3)
    classifier.prepare(task, config, tmp_path)
    found = {s.training: s.value for s in classifier.evaluate(task, config, tmp_path) if not s.defect_type}
    assert found["real"] == 100 > found["real-unaugmented"]


def test_real_only_does_not_learn_each_references_background(tmp_path, pretrained):
    def part(label, ground, spot=None):
        image = np.full((64, 64, 3), 128, np.uint8)
        image[:, :24] = np.where(ground(*np.mgrid[:64, :24]), 40, 215)[..., None]
        if spot:
            image[24:40, 40:56] = spot
        return from_arrays(label, label, image, box((64, 64), 40, 24, 16, 16))

    red, green = (190, 90, 90), (90, 190, 90)
    rows, checks = (lambda y, x: y // 4 % 2), (lambda y, x: (y // 6 + x // 6) % 2)
    support = Support("", (part("good", rows), part("good", checks)), (part("a", rows, red), part("b", checks, green)))
    test = part("a", checks, red), part("b", rows, green)
    task = Task(support=support, test_defects=test, trainings=("real",), weights=pretrained, prepared=tmp_path)
    accuracy = {}
    for share in (0, 0.5):
        config = ClassifierConfig(size=64, frozen=True, normal_share=share, steps_per_type=60, lr=3e-3)
        classifier.prepare(task, config, tmp_path)
        accuracy[share] = classifier.evaluate(task, config, tmp_path / str(share))[0].value
    assert accuracy[0.5] > accuracy[0]
