"""The gains of a table, whose intervals hold together, so that the chance of any false verdict is at most 5%."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from defectbench.benchmark.results.entries import Cell, Entry, Measure, by_category
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.statistics import MIN_SEEDS, Gain, Noise, gain_noise, paired_gain


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A method against a rival on one measure, paired by category and seed. A gain above 0 is always better."""

    entry: Entry
    rival: Entry
    measure: Measure

    @cached_property
    def _pairs(self) -> dict[Cell, tuple[tuple[float, Record], tuple[float, Record]]]:
        ours, theirs = self.entry.runs(self.measure), self.rival.runs(self.measure)
        return {cell: (ours[cell], theirs[cell]) for cell in ours} if theirs else {}

    @property
    def exists(self) -> bool:
        """A control's score of image quality is a floor to read others by, not a rival's score to beat."""
        if self.entry is self.rival or not (self._pairs and self.entry.is_ranked and self.rival.is_ranked):
            return False
        return bool(self.entry.training(self.measure)) or all(r.resamples for (_, r), _ in self._pairs.values())

    @cached_property
    def gains(self) -> list[np.ndarray]:
        """Each category's, by seed."""
        sign = 1 if self.measure.metric.higher_is_better else -1
        return by_category({cell: sign * (ours - theirs) for cell, ((ours, _), (theirs, _)) in self._pairs.items()})

    def noise(self) -> Noise | None:
        """None if the gain cannot be tested."""
        if self.measure.defect_type or min(map(len, self.gains)) < MIN_SEEDS:
            return None
        name = self.measure.metric.name
        our_training, their_training = self.entry.training(self.measure), self.rival.training(self.measure)
        resampled, dfs = defaultdict(list), {}
        for cell, ((_, ours), (_, theirs)) in self._pairs.items():
            a, b = ours.resampled(our_training or "", name), theirs.resampled(their_training or "", name)
            if a is None or b is None:
                return None
            resampled[cell.part].append(a - b)
            dfs[cell.part] = ours.resampling_df
        if not any(dfs.values()):  # one test image of each type shows nothing of their spread
            return None
        return gain_noise(self.gains, list(map(np.array, resampled.values())), list(dfs.values()))


def together[Key](comparisons: Sequence[tuple[Key, Comparison]]) -> dict[Key, Gain]:
    """The gains of one table, under the keys that they come with."""
    found = [(key, comparison, comparison.noise()) for key, comparison in comparisons if comparison.exists]
    tests = sum(noise is not None for *_, noise in found)
    return {key: paired_gain(c.gains, noise, tests, c.measure.metric.unit == "%") for key, c, noise in found}
