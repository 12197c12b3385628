"""Checks what users pass to a metric, and turns it into numpy arrays."""

from typing import Any

import numpy as np

MAX_CLASS_LEVELS = 8


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A finite array, from a numpy array, a list or a torch tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy has no bfloat16
            values = values.float()
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return array


def as_labels(values: Any, name: str) -> np.ndarray:
    """True where the value is not 0. Fractions and negative values have no clear meaning, so they are refused."""
    array = as_numbers(values, name)
    if array.dtype.kind == "f" and (array != array.round()).any():
        raise ValueError(f"{name} holds fractions. Give booleans or integers, where 0 is good.")
    if array.dtype.kind in "if" and (array < 0).any():
        raise ValueError(f"{name} holds negative values. Give booleans or integers, where 0 is good.")
    return np.ascontiguousarray(array > 127 if _rings(array) else array, dtype=bool)


def _rings(array: np.ndarray) -> bool:
    """Whether it is a black-and-white mask with a JPEG's many faint levels. Ids of classes are few, or have no gaps."""
    if array.dtype != np.uint8 or array.ndim != 2 or array.max(initial=0) < 128:
        return False
    counts = np.bincount(array[array > 0])[1:]
    return MAX_CLASS_LEVELS < int(np.count_nonzero(counts)) < len(counts)


def as_planes(values: Any, name: str) -> list[Any]:
    """The (H, W) planes of a (H, W), (N, H, W) or (N, 1, H, W) array, or of a list of images of any sizes."""
    if getattr(values, "ndim", None) == 2:
        return [values]
    planes = []
    for item in values:
        plane = item if hasattr(item, "ndim") else np.asarray(item)
        if plane.ndim == 3 and plane.shape[0] == 1:
            plane = plane[0]
        if plane.ndim != 2:
            raise ValueError(f"Each of {name} must be (H, W) or (1, H, W), and one is {tuple(plane.shape)}.")
        planes.append(plane)
    return planes


def as_features(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two (n, d) arrays of float64 with the same d and at least two rows each."""
    real, generated = as_numbers(first, "real"), as_numbers(second, "generated")
    if real.ndim != 2 or generated.ndim != 2 or real.shape[1] != generated.shape[1]:
        raise ValueError(f"Give two (n, d) feature arrays with the same d, not {real.shape} and {generated.shape}.")
    if min(len(real), len(generated)) < 2:
        raise ValueError("Each side needs at least two feature vectors.")
    return real.astype(np.float64), generated.astype(np.float64)
