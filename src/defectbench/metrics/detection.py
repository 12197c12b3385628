"""Mean average precision on resamplings of the test images."""

from collections.abc import Mapping

import numpy as np


def resampled_map(matches: Mapping[str, np.ndarray], hits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(resamplings,), in percent: the mean over classes and over the columns of `hits`.

    `hits` is (predictions, IoU thresholds). `matches` has each prediction's `conf`, `pred_cls` and `pred_image`, and
    each label's `target_cls` and `target_image`. `counts` is (resamplings, images).
    """
    classes = np.unique(matches["target_cls"])
    return 100 * np.mean([_average_precision(matches, hit, k, counts) for hit in hits.T for k in classes], 0)


def _average_precision(matches: Mapping[str, np.ndarray], hit: np.ndarray, k: int, counts: np.ndarray) -> np.ndarray:
    """(resamplings,): the area under class k's precision envelope. Only its spread is used, so it has no grid."""
    order = np.argsort(-matches["conf"], kind="stable")
    order = order[matches["pred_cls"][order] == k]
    hits = np.flatnonzero(hit[order])
    if not len(hits):
        return np.zeros(len(counts))
    drawn = counts[:, matches["pred_image"][order[: hits[-1] + 1]]]
    found = drawn[:, hits]
    precision = found.cumsum(1) / np.maximum(drawn.cumsum(1)[:, hits], 1e-9)
    envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    targets = counts[:, matches["target_image"][matches["target_cls"] == k]].sum(1)
    return (envelope * found).sum(1) / np.maximum(targets, 1e-9)
