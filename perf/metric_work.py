"""The metrics, ours and as they are usually computed."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np
import torch

from defectbench.evaluators.quality.ic_lpips import ic_lpips, lpips_vectors
from defectbench.metrics.curves import pixel_curve
from defectbench.metrics.distances import fid
from defectbench.networks.config import NetworkSources
from defectbench.networks.vision import lpips_vgg
from defectbench.runtime.compute import device
from perf.race import Race


def area_to_limit(fpr: np.ndarray, pro: np.ndarray) -> float:
    order = np.argsort(fpr, kind="stable")
    fpr, pro = fpr[order], pro[order]
    keep = fpr < 0.3
    return np.trapezoid([*pro[keep], np.interp(0.3, fpr, pro)], [*fpr[keep], 0.3]) / 0.3


def pixel_races() -> Iterator[Race]:
    from pyaupro import PerRegionOverlap
    from skimage.measure import label, regionprops
    from sklearn import metrics
    from torchmetrics.functional import classification as tm

    rng, masks = np.random.default_rng(0), np.zeros((100, 256, 256), np.uint8)
    for mask in masks[:70]:
        for _ in range(rng.integers(1, 4)):
            cv2.circle(mask, rng.integers(20, 236, 2).tolist(), int(rng.integers(4, 22)), 1, -1)
    maps = (1 / (1 + np.exp(2 - 1.7 * masks - rng.standard_normal(masks.shape)))).astype(np.float32)
    masks = masks > 0

    def ours() -> list[float]:
        curve = pixel_curve(list(maps), list(masks))
        return [curve.auroc(), curve.average_precision(), curve.f1_max(), curve.pro()]

    def with_scikit_learn() -> list[float]:
        truth, scores = masks.ravel(), maps.ravel()
        precision, recall, _ = metrics.precision_recall_curve(truth, scores)
        fpr, pro = [], []
        for threshold in np.linspace(maps.min(), maps.max(), 200):
            found, overlaps = maps > threshold, []
            for image, mask in zip(found, masks, strict=True):
                overlaps += [image[tuple(r.coords.T)].mean() for r in regionprops(label(mask))]
            fpr.append((found & ~masks).sum() / (~masks).sum())
            pro.append(np.mean(overlaps))
        f1 = (2 * precision * recall / (precision + recall + 1e-12)).max()
        ranked = metrics.roc_auc_score(truth, scores), metrics.average_precision_score(truth, scores)
        return [*ranked, f1, area_to_limit(np.array(fpr), np.array(pro))]

    def with_torchmetrics() -> list[float]:
        scores, truth = torch.from_numpy(maps), torch.from_numpy(masks).long()
        precision, recall, _ = tm.binary_precision_recall_curve(scores, truth)
        overlap = PerRegionOverlap()
        overlap.update(scores, truth)
        f1 = (2 * precision * recall / (precision + recall + 1e-12)).max()
        ranked = tm.binary_auroc(scores, truth), tm.binary_average_precision(scores, truth)
        return [*map(float, (*ranked, f1)), area_to_limit(*(part.numpy() for part in overlap.compute()))]

    work = "pixel AUROC, AP, F1-max and PRO; 100 maps of 256×256"
    yield Race(work, "scikit-learn and a 200-threshold PRO loop", ours, with_scikit_learn, 100, 2e-3)
    yield Race(work, "torchmetrics and pyaupro", ours, with_torchmetrics, 30, 1e-4)


def fid_races() -> Iterator[Race]:
    from torchmetrics.image.fid import _compute_fid

    rng = np.random.default_rng(0)
    x, y = np.abs(rng.normal(0, 0.5, (100, 2048))), np.abs(rng.normal(0.1, 0.5, (500, 2048)))

    def peer() -> float:
        return float(_compute_fid(*map(torch.tensor, (x.mean(0), np.cov(x.T), y.mean(0), np.cov(y.T)))))

    yield Race("FID from 100 and 500 vectors of 2048", "torchmetrics", lambda: fid(x, y), peer, 100, 1e-4)


def lpips_races() -> Iterator[Race]:
    metric, side = lpips_vgg(NetworkSources().weights("vgg16").fetch()), 256 if torch.cuda.is_available() else 64
    centre, *images = (torch.rand(51, 1, 3, side, side, generator=torch.Generator().manual_seed(0)) * 2 - 1).to(
        device()
    )

    def ours() -> float | None:
        return ic_lpips(lpips_vectors(metric, centre), (lpips_vectors(metric, image)[0] for image in images))

    def peer() -> float:
        return float(np.mean([metric(a, b).item() for a, b in itertools.combinations(images, 2)]))

    yield Race(f"IC-LPIPS, a cluster of 50 at {side} px", "`lpips`, pair by pair", ours, peer, 20, 1e-4)
