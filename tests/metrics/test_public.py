"""`defectbench.metrics` on arrays as users hold them."""

import doctest

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, jaccard_score, roc_auc_score

from defectbench import metrics


def maps_and_masks(seed=0):
    rng = np.random.default_rng(seed)
    masks = rng.random((4, 8, 6)) < 0.2
    return (rng.integers(0, 9, masks.shape) + 2 * masks).astype(np.float32), masks


@given(st.integers(0, 1000))
def test_every_form_of_the_same_arrays_gives_the_same_scores(seed):
    maps, masks = maps_and_masks(seed)
    expected = metrics.pixel_scores(maps, masks)
    assert set(expected) == {"pixel_auroc", "pixel_ap", "pixel_f1max", "pixel_iou", "pixel_pro"}
    best = max(jaccard_score(np.ravel(masks), np.ravel(maps) >= level) for level in np.unique(maps[masks > 0]))
    assert expected["pixel_iou"] == pytest.approx(100 * best)
    assert expected["pixel_ap"] == pytest.approx(100 * average_precision_score(masks.ravel(), maps.ravel()))
    kept = maps.copy()
    for form in (
        (torch.tensor(maps, requires_grad=True)[:, None], torch.tensor(masks)[:, None].long()),
        (torch.tensor(maps).bfloat16(), masks * np.uint8(255)),
        (maps.astype(np.uint8), masks * np.arange(1, 7)),
        (maps.tolist(), masks.astype(float)),
        ([maps[0].astype(int), *(maps[1:])], list(masks)),
        (maps.transpose(0, 2, 1), masks.transpose(0, 2, 1)),
        (50 * maps - 20, masks),
    ):
        assert metrics.pixel_scores(*form) == pytest.approx(expected)
    assert (maps == kept).all()


def test_image_scores_agree_with_scikit_learn():
    scores, labels = np.random.default_rng(0).integers(5, size=30), np.arange(30) % 3
    ours = metrics.image_scores(torch.tensor(scores)[:, None], list(labels))
    assert ours["image_auroc"] == pytest.approx(100 * roc_auc_score(labels > 0, scores))
    assert ours["image_ap"] == pytest.approx(100 * average_precision_score(labels > 0, scores))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (metrics.pixel_scores, ([[[np.nan, 1]]], [[[0, 1]]]), "NaN"),
        (metrics.pixel_scores, ([[[0, 1]]], [[[0.5, 1]]]), "fractions"),
        (metrics.pixel_scores, ([[[0, 1]]], [[[0, 0]]]), "both defect pixels and good"),
        (metrics.pixel_scores, ([[[0, 1]]], [[[0], [1]]]), r"Map 0 is \(1, 2\)"),
        (metrics.pixel_scores, (np.zeros((1, 3, 4, 4)), np.zeros((1, 4, 4))), r"\(H, W\)"),
        (metrics.image_scores, ([0.1, np.nan], [0, 1]), "NaN"),
        (metrics.image_scores, ([0.1, 0.2], [-1, 1]), "negative"),
        (metrics.image_scores, ([0.1, 0.2], [1, 1]), "both defective and good"),
        (metrics.kid, ([[0], [np.inf]], [[0], [1]]), "infinity"),
        (metrics.fid, ([[0]], [[0], [1]]), "at least two"),
        (metrics.fid, (np.zeros((3, 2)), np.zeros((3, 4))), "same d"),
    ],
)
def test_what_has_no_score_is_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_the_classes_give_what_the_functions_do_over_batches():
    from torchmetrics import MetricCollection

    maps, masks = maps_and_masks()
    collection = MetricCollection([metrics.PixelScores()])
    collection.update(torch.tensor(maps[:3]), torch.tensor(masks[:3]))
    collection.update(maps[3:, :5], masks[3:, :5])
    expected = metrics.pixel_scores([*maps[:3], maps[3, :5]], [*masks[:3], masks[3, :5]])
    assert {name: float(value) for name, value in collection.compute().items()} == pytest.approx(expected)

    images = metrics.ImageScores()
    for row, labels in zip(maps[0], masks[0], strict=True):
        images.update(row, labels)
    expected = metrics.image_scores(maps[0].ravel(), masks[0].ravel())
    assert float(images.compute()["image_ap"]) == pytest.approx(expected["image_ap"])

    for metric, function in ((metrics.KID(), metrics.kid), (metrics.FID(), metrics.fid)):
        for number, batch in enumerate(maps):
            metric.update(torch.tensor(batch), real=number < 2)
        assert float(metric.compute()) == pytest.approx(function(maps[:2].reshape(-1, 6), maps[2:].reshape(-1, 6)))
        with pytest.raises(ValueError, match="NaN"):
            metric.update(torch.full((2, 6), torch.nan), real=True)


def test_the_examples_in_the_docstrings_hold():
    from defectbench.metrics import distances, modules, ranking

    results = [doctest.testmod(module) for module in (distances, modules, ranking)]
    assert all(result.attempted and not result.failed for result in results)


def test_calling_a_metric_on_good_images_alone_loses_no_batch():
    batches = [([0.9, 0.8, 0.1], [0, 1, 1]), ([0.5, 0.2], [0, 0]), ([0.7, 0.3], [1, 0])]
    metric = metrics.ImageScores()
    own = [metric(torch.tensor(scores), torch.tensor(labels)) for scores, labels in batches]
    assert own[1] is None and [float(own[index]["image_auroc"]) for index in (0, 2)] == [0, 100]
    scores, labels = (np.concatenate(part) for part in zip(*batches, strict=True))
    assert float(metric.compute()["image_auroc"]) == pytest.approx(100 * roc_auc_score(labels, scores))


def test_a_jpegs_ringing_is_no_defect_and_every_id_of_a_class_or_instance_is():
    truth = np.hypot(*np.indices((64, 64)) - 30) < 11
    ringing = cv2.imdecode(cv2.imencode(".jpg", truth * np.uint8(255), [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 0)
    classes, instances = (np.zeros(truth.shape, np.uint8) for _ in range(2))
    classes[truth], instances[truth] = np.resize([1, 2, 255], truth.sum()), 1 + np.arange(truth.sum()) % 200
    assert (ringing > 0).sum() > 1.2 * truth.sum()
    for mask in (ringing, classes, instances):
        assert metrics.pixel_scores(truth, mask)["pixel_f1max"] == 100
