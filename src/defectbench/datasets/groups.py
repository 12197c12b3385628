"""Which photographs show one part, lot or spot. They stay on one side of every split."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from defectbench.datasets.imaging.fingerprints import near_duplicates
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.runtime.errors import UserError

SAME_FRAME = 0.95
"""Good parts in one pose look alike, and no defect tells them apart."""


def grouped(items: list[CheckedPhoto], pattern: str, by_looks: bool) -> list[CheckedPhoto]:
    """With one scene for those whose paths give the same match of `pattern`, and `by_looks` for near-duplicates."""
    if not pattern and not by_looks:
        return items
    from scipy.cluster.hierarchy import DisjointSet

    groups, holders = DisjointSet(range(len(items))), defaultdict[Hashable, list[int]](list)
    for index, (item, match) in enumerate(zip(items, _matches(pattern, items), strict=True)):
        for key in filter(None, (item.photo.scene, match, by_looks and item.image_digest)):
            holders[key].append(index)
            groups.merge(index, holders[key][0])
    for is_defective, at_least in ((True, 0), (False, SAME_FRAME)) if by_looks else ():
        own = [i for i, item in enumerate(items) if bool(item.photo.regions) == is_defective and not item.photo.unused]
        for first, second in near_duplicates([items[i].fingerprint for i in own], at_least):
            groups.merge(own[first], own[second])
    result = list(items)
    for members in groups.subsets():
        first = items[min(members)]
        for index in members if len(members) > 1 else ():
            scene = first.photo.scene or first.name
            result[index] = replace(items[index], photo=replace(items[index].photo, scene=scene))
    return result


def _matches(pattern: str, items: list[CheckedPhoto]) -> list[tuple[str, ...] | None]:
    """For each item, what the pattern's brackets match in its path, or without any, all that it matches."""
    try:
        found = [re.search(pattern, item.name) if pattern else None for item in items]
    except re.error as error:
        raise UserError(f"data.group is no regular expression: {error}. Write it like 'lot\\d+'.") from None
    if pattern and items and not any(found):
        raise UserError(f"data.group '{pattern}' matches no image's path. The paths are like {items[0].name}.")
    return [match and (match.groups() or (match[0],)) for match in found]
