"""What a reader must know to read a table rightly."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from defectbench.benchmark.results.entries import Entry, Measure, parts_of
from defectbench.benchmark.results.leaderboard import Gains, Table
from defectbench.benchmark.results.statistics import ALPHA, INCONCLUSIVE, MIN_SEEDS, RECOMMENDED_SEEDS, typical_noise


def cautions(table: Table) -> list[str]:
    """What a merge found and did, and where the title does not tell the whole truth."""
    notes = _merge_notes(table)
    for category, data_id in table.parts:
        if others := [other.data_id for other in table.other_copies if other.category == category]:
            notes.append(
                f"The data of {category} differ between runs. This table has the copy {data_id}, "
                f"and runs on {', '.join(others)} are ranked apart."
            )
    short = {
        f"{record.category}/{defect_type} has {count}"
        for record in table.records()
        for defect_type, count in record.references.items()
        if table.shots and count < table.shots
    }
    if short:
        notes.append(f"Some types have fewer than {table.shots} references: {', '.join(sorted(short))}.")
    return notes + [note for entry in table.entries if (note := _provenance_note(entry))]


def _provenance_note(entry: Entry) -> str:
    provenance = {record.provenance for record in entry.records}
    if not entry.is_ranked:
        return (
            f"{entry.method} has no rank and no gain, since it may come from more references than this table allows. "
            "If you know their number for each type, run it again with --set folder.references=N."
        )
    if "unknown" in provenance:
        return f"What {entry.method} was made from is unknown."
    return (
        f"The references of {entry.method} are as its user declared, and unchecked." if "declared" in provenance else ""
    )


def reading_notes(table: Table, measures: Sequence[Measure]) -> list[str]:
    """How the numbers of these measures were made."""
    judges = ", ".join(dict.fromkeys(measure.judge for measure in measures))
    notes = [f"{_seeds(table)}; judge {judges}.", *model_notes(measures)]
    trainings = {entry.training(table.lead) or "" for entry in table.entries} - {"", "real"}
    if trainings:
        notes.append(f"Methods train on {' or '.join(sorted(trainings))}.")
    for measure in measures:
        if not measure.metric.higher_is_better:
            notes.append(f"Lower {measure.label} is better.")
        notes += partial_mean(table, measure)
    return notes


def model_notes(measures: Sequence[Measure]) -> list[str]:
    """The model that was really trained for each measure."""
    labels = defaultdict(list)
    for measure in measures:
        labels[measure.model].append(measure.label)
    return [f"The model for {', '.join(own)} is {model}." for model, own in labels.items() if model]


def verdict_notes(table: Table, gains: Gains) -> list[str]:
    """What the intervals and verdicts mean, or why there are none."""
    if len(table.seeds) < MIN_SEEDS:
        return [f"A verdict needs {MIN_SEEDS} seeds, and we recommend {RECOMMENDED_SEEDS}."]
    notes = [
        "A gain above 0 is an improvement. The gains' intervals all hold together 95 times in 100, and a verdict is "
        "read from its interval. It covers these products only."
    ]
    undecided = [(key, gain) for key, gain in gains.items() if gain.verdict == INCONCLUSIVE]
    if undecided:
        (method, measure), gain = max(
            undecided, key=lambda item: abs(item[1].mean) / ((item[1].high or 0) - item[1].mean + 1e-12)
        )
        needed = gain.seeds_needed(abs(gain.mean))
        remedy = (
            f"about {max(needed, len(table.seeds) + 1)} seeds"
            if needed
            else "more categories or test images, not only more seeds"
        )
        notes.append(
            f"If the {gain.mean:+z.1f} of {method} in {measure.label} is its true gain, a verdict needs {remedy}."
        )
    if len(table.seeds) < RECOMMENDED_SEEDS:
        notes.append(f"So few seeds can agree by luck, and we recommend {RECOMMENDED_SEEDS}.")
    return notes


def seeds_advice(categories: int, seeds: int, methods: int) -> str:
    """Before a run: what it can show."""

    def smallest(count: int) -> str:
        return f"{typical_noise(categories, count).smallest_gain(ALPHA / max(1, methods)):.0f}"

    if seeds < MIN_SEEDS:
        found = f"A verdict needs {MIN_SEEDS} seeds."
    else:
        found = f"At one shot, a run of this size usually shows a gain in pixel AP from about {smallest(seeds)} points."
    count = RECOMMENDED_SEEDS
    more = f" We recommend {count} seeds, which here would show a gain of about {smallest(count)} points of pixel AP."
    return found + (more if seeds < RECOMMENDED_SEEDS else "")


def failure_notes(table: Table) -> list[str]:
    """One for each job that failed."""
    return [f"{entry.method} {failure}." for entry in table.entries for failure in entry.failures]


def partial_mean(table: Table, measure: Measure) -> list[str]:
    """A note if the measure is undefined on some of the categories."""
    left_out = [part.category for part in table.parts if part not in parts_of(measure.cells)]
    return [f"The mean {measure.label} leaves out {', '.join(left_out)}."] if left_out and measure.cells else []


def undefined_notes(table: Table) -> list[str]:
    """Why headline scores are missing, with all that share a cause in one sentence."""
    categories: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for measure in table.measures:
        if measure.metric.priority <= 0 and measure not in table.shown:
            continue
        undefined = table.undefined(measure)
        for part in table.parts:
            reasons = {record.method: reason for record, reason in undefined if record.category == part.category}
            if reasons and part not in parts_of(measure.cells):  # no method has it, so none is named
                reasons = {"": Counter(reasons.values()).most_common(1)[0][0]}
            for method, reason in reasons.items():
                categories[measure.label, method, reason].append(part.category)
    metrics = defaultdict(list)
    for (metric, method, reason), names in categories.items():
        whose = f" for {method}" if method else ""
        metrics[f"on {', '.join(names)}{whose}: {reason}"].append(metric)
    return [f"No {', '.join(names)} {rest}." for rest, names in metrics.items()]


def _merge_notes(table: Table) -> list[str]:
    """One for each kind of choice, since a rerun on another machine gives every control a second result."""
    by_remark = defaultdict(list)
    for record in table.records():
        for remark in record.remarks:
            by_remark[remark].append(record)
    notes = []
    for remark, records in sorted(by_remark.items()):
        first, methods = records[0], " and ".join(sorted({record.method for record in records}))
        what = f"{first.evaluator} for {first.method} on {first.category}, seed {first.seed}"
        others = f" ({len(records)} such pairs, of {methods})" if len(records) > 1 else ""
        notes.append(f"There are two results of {what}{others}. {remark}")
    return notes


def _seeds(table: Table) -> str:
    by_part = {part: [cell.seed for cell in table.cells if cell.part == part] for part in table.parts}
    if any(seeds != table.seeds for seeds in by_part.values()):
        return "Seeds " + "; ".join(f"{_listed(seeds)} on {part.category}" for part, seeds in by_part.items())
    return f"{len(table.seeds)} seed{'s' if len(table.seeds) > 1 else ''} ({_listed(table.seeds)})"


def _listed(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds))
