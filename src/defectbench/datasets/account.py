"""What became of every file of a user's data."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from defectbench.datasets.folders import relative_name
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Category
from defectbench.runtime.naming import listing

ACCOUNT = "account.json"
DEFECTIVE, SYNTHETIC, LABELS = "Defective", "Synthetic, from an earlier run", "Read as labels"


@dataclass(frozen=True)
class Account:
    used: dict[str, list[str]]
    left_out: dict[str, list[str]]
    """The files under each heading or reason. Each file stands once."""
    classes: dict[str, int]
    """The number of images with each class of defect."""
    other_classes: list[str]

    def lines(self) -> list[str]:
        """The short form, which names what is left out and counts the rest."""
        counts = [f"{label} ({count})" for label, count in self.classes.items()]
        lines = [f"Defect classes, with their images: {listing(counts, 50) or 'none'}"]
        if self.other_classes:
            lines.append(f"Classes that are kept, but are no defects (see data.defects): {listing(self.other_classes)}")
        lines += [f"{heading}: {len(names)}" for heading, names in sorted(self.used.items())]
        return lines + [f"Left out, because {reason}: {listing(names)}" for reason, names in self.left_out.items()]


def account(category: Category, items: list[CheckedPhoto]) -> Account:
    """`items` are those of the category's photos that could be read."""
    used, left_out = defaultdict(list), defaultdict(list)
    checked = {item.photo.path: item.photo for item in items}
    for path in (photo.path for photo in category.photos):
        name, photo = relative_name(path, category.root), checked.get(path)
        if photo is None:
            left_out["it has a problem"].append(name)
        elif photo.origin is not None:
            used[SYNTHETIC].append(name)
        elif photo.unused:
            left_out[photo.unused].append(name)
        else:
            used[DEFECTIVE if photo.regions else f"Good, because {photo.good_because}"].append(name)
    for path, reason in (category.other_files or {}).items():
        (left_out[reason] if reason else used[LABELS]).append(relative_name(path, category.root))
    photos = [photo for photo in checked.values() if not photo.unused]
    classes = Counter(label for photo in photos for label in {region.label for region in photo.regions})
    others = {region.label for photo in photos for region in photo.other_regions}
    return Account(dict(used), dict(left_out), dict(sorted(classes.items())), sorted(others))
