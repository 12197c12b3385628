"""Gets pictures to a network: decoded once, prepared ahead of their use, and in batches."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from threading import Lock

import numpy as np
import torch
from cachetools import LRUCache, cached

from defectbench.datasets.geometry import resize_image, resize_mask
from defectbench.datasets.picture import Picture
from defectbench.runtime.compute import device

Shape = tuple[int, int]
Frame = tuple[np.ndarray, np.ndarray]
"""An image and its mask."""

MAX_THREADS = 8
MAX_FRAME_BYTES = 4 * 2**30
"""16,000 frames of 256 px. The largest arm of a preset has about 4,000."""
BATCH_PIXELS = 4 * 256 * 256
"""On a CPU, larger batches are no faster."""
BATCH_PIXELS_ON_CUDA = 32 * 256 * 256


def frame(picture: Picture, shape: Shape) -> Frame:
    """The image and mask at that height and width."""
    return resize_image(picture.image(), *shape), resize_mask(picture.mask(), *shape)


def frame_cache(shape: Callable[[Picture], Shape]) -> Callable[[Picture], Frame]:
    """Gives each picture's frame at its `shape`, and keeps them while it lives."""
    frames: LRUCache = LRUCache(MAX_FRAME_BYTES, getsizeof=lambda pair: pair[0].nbytes + pair[1].nbytes)

    @cached(frames, key=lambda picture: picture.digest, lock=Lock())
    def cached_frame(picture: Picture) -> Frame:
        return frame(picture, shape(picture))

    return cached_frame


def ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with the next results made in other threads while the caller works on this one."""
    threads = min(MAX_THREADS, torch.get_num_threads())
    with ThreadPoolExecutor(threads) as executor:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(executor.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class StepFeeder[Result]:
    """Makes each training step's batch ahead of that step, from wherever the training starts or resumes."""

    def __init__(self, make_batch: Callable[[int], Result], steps: int) -> None:
        self._make_batch, self._steps = make_batch, steps
        self._batches: Iterator[Result] | None = None

    def batch(self, step: int) -> Result:
        """Steps must be asked for in order."""
        if self._batches is None:
            self._batches = ahead(self._make_batch, range(step, self._steps))
        return next(self._batches)


def batch_size(shape: Shape) -> int:
    """How many images of that shape go through a network at once, when nothing is trained."""
    pixels = BATCH_PIXELS_ON_CUDA if device().type == "cuda" else BATCH_PIXELS
    return max(1, pixels // (shape[0] * shape[1]))


def batches_by_shape(shapes: Sequence[Shape]) -> list[list[int]]:
    """Indices into `shapes`, in batches that each hold one shape."""
    groups = defaultdict(list)
    for index, shape in enumerate(shapes):
        groups[shape].append(index)
    return [list(batch) for shape, group in groups.items() for batch in batched(group, batch_size(shape))]
