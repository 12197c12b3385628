"""Groups runs into tables of those that may be compared, and ranks each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from defectbench.benchmark.results.coverage import by_coverage, copies_of_data
from defectbench.benchmark.results.entries import Cell, Entry, Measure, Part, cell_of, parts_of
from defectbench.benchmark.results.gains import Comparison, together
from defectbench.benchmark.results.merge import with_distinct_labels
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.statistics import Gain
from defectbench.evaluators.contract import Metric
from defectbench.methods.registry import RIVALS, SHAM
from defectbench.runtime.errors import unknown
from defectbench.runtime.naming import several

Gains = dict[tuple[str, Measure], Gain]
"""By method and measure."""
Names = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class View:
    """What a reader asks of the leaderboard."""

    metrics: tuple[str, ...] = ()
    """To show, ranked by the first. Empty leaves it to the metrics' priorities."""
    categories: tuple[str, ...] = ()
    against: str = ""
    """A method to measure gains against, in place of the controls."""
    by: str = ""
    """What the rows are, if not methods."""

    @classmethod
    def parse(cls, *, metric: Names, category: Names, against: str | None, by: str) -> "View":
        """From the options of the command or the API."""
        return cls(
            metrics=several(metric),
            categories=several(category),
            against=(against or "").strip(),
            by="" if by.strip().lower() == "method" else by.strip(),
        )


@dataclass(frozen=True, kw_only=True)
class Table:
    dataset: str
    preset: str
    protocol: str
    protocol_id: str
    shots: int | None
    cells: tuple[Cell, ...]
    entries: list[Entry]
    """The best first."""
    rivals: dict[str, Entry | None]
    """By the name that they were asked for under. None where the table lacks one. The first is the main one."""
    measures: list[Measure]
    """All that its records have, by priority."""
    shown: list[Measure]
    """Those with gains. The first ranks the methods."""
    main_measures: list[Measure]
    """Each evaluator's first."""
    other_copies: list[Part]
    """Other copies of its categories' data, which are in other tables."""
    samples: str = ""
    """The size of its sets and its protocol's id, where another table differs from it only in these."""

    @property
    def lead(self) -> Measure:
        return self.shown[0]

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.cells)

    @property
    def seeds(self) -> list[int]:
        return sorted({cell.seed for cell in self.cells})

    @property
    def title(self) -> str:
        return self.title_without("")

    def title_without(self, varying: str) -> str:
        """For a table whose rows are datasets, numbers of shots or numbers of samples."""
        ambiguous = {part.category for part in self.other_copies}
        names = [f"{name} {data_id}" if name in ambiguous else name for name, data_id in self.parts]
        count = "1 category" if len(names) == 1 else f"{len(names)} categories"
        data = "" if varying == "dataset" else f"{self.dataset}, {count} ({', '.join(names)}); "
        shots = f", {self.shots}-shot" if self.shots and varying != "shots" else ""
        samples = f", {self.samples}" if self.samples and varying != "run.count" else ""
        return f"{data}preset {self.preset}, protocol {self.protocol}{shots}{samples}"

    @property
    def rival_name(self) -> str:
        return next(iter(self.rivals))

    @property
    def rival(self) -> Entry | None:
        return self.rivals[self.rival_name]

    def records(self) -> Iterator[Record]:
        return (record for entry in self.entries for record in entry.records)

    def undefined(self, measure: Measure) -> list[tuple[Record, str]]:
        """The records in which the measure has no value, each with the reason."""
        judged = [record for record in self.records() if record.judge == measure.judge]
        return [(r, score.reason) for r in judged for score in r.undefined if score.metric == measure.metric.name]

    def per_category(self, measure: Measure) -> list[Measure]:
        """The measure on each of `parts` alone."""
        return [replace(measure, cells=tuple(c for c in measure.cells if c.part == part)) for part in self.parts]

    @cached_property
    def gains(self) -> dict[str, Gains]:
        """For each question that it asks, the gains of a table of its own: over each rival, and those of `sham`."""
        shams = [entry for entry in self.entries if entry.family == SHAM]
        methods = [entry for entry in self.entries if entry.family != SHAM]
        asked = {SHAM: (shams, self.rival), self.rival_name: (methods, self.rival)}
        for name, rival in list(self.rivals.items())[1:]:
            asked[name] = [entry for entry in methods if entry is not self.rival], rival
        return {
            question: together(
                [((e.method, m), Comparison(entry=e, rival=rival, measure=m)) for e in entries for m in self.shown]
            )
            for question, (entries, rival) in asked.items()
            if rival
        }

    def gain(self, entry: Entry, rival: str, measure: Measure) -> Gain | None:
        """Over one of `rivals`, on one of `shown`."""
        question = SHAM if entry.family == SHAM and rival == self.rival_name else rival
        return self.gains.get(question, {}).get((entry.method, measure))

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Of the methods that have the leading measure on every cell. Equal scores share a rank."""
        merits = _merits(self.entries, self.lead)
        return {method: 1 + sum(other > merit for other in merits.values()) for method, merit in merits.items()}


def build_tables(records: list[Record], view: View) -> list[Table]:
    """Every table that has a score. Raises `UserError` if the view names something that no record has."""
    view = _spelled_as_stored(view, records)
    by_context = defaultdict(list)
    for record in _of_categories(records, view.categories) if view.categories else records:
        by_context[record.context].append(record)
    tables = [table for _, own in sorted(by_context.items()) for table in _tables_of_context(own, view)]
    return [_told_apart(table, tables) for table in tables]


def _told_apart(table: Table, tables: list[Table]) -> Table:
    if all(other.protocol_id == table.protocol_id for other in tables if other.title == table.title):
        return table
    count = next(table.records()).count
    return replace(table, samples=f"{count} samples a type ({table.protocol_id})" if count else table.protocol_id)


def _of_categories(records: list[Record], categories: Sequence[str]) -> list[Record]:
    """Categories that a reader names together are one dataset, as far as they were run under the same conditions."""
    by_conditions = defaultdict(list)
    for record in records:
        if record.category in categories:
            _, *conditions = record.context
            by_conditions[tuple(conditions)].append(record)
    return [record for own in by_conditions.values() for record in _as_one_dataset(own)]


def _as_one_dataset(records: list[Record]) -> list[Record]:
    """Unchanged if two datasets have a category of the same name."""
    datasets = sorted({record.dataset for record in records})
    is_ambiguous = len({(r.dataset, r.category) for r in records}) > len({r.category for r in records})
    if len(datasets) == 1 or is_ambiguous:
        return records
    return with_distinct_labels([replace(record, dataset=" + ".join(datasets)) for record in records])


def _spelled_as_stored(view: View, records: list[Record]) -> View:
    def spelled(kind: str, names: Sequence[str], known: set[str]) -> tuple[str, ...]:
        by_lower_case = {name.casefold(): name for name in sorted(known)}
        for name in names:
            if name.casefold() not in by_lower_case:
                raise unknown(kind, name, sorted(known))
        return tuple(dict.fromkeys(name if name in known else by_lower_case[name.casefold()] for name in names))

    if view.metrics:
        view = replace(view, metrics=spelled("metric", view.metrics, {s.metric for r in records for s in r.scores}))
    if view.against:
        methods = {name for record in records for name in (record.method, record.family)}
        view = replace(view, against=spelled("method", [view.against], methods)[0])
    return replace(view, categories=spelled("category", view.categories, {record.category for record in records}))


def _tables_of_context(records: list[Record], view: View) -> Iterator[Table]:
    """Tables led by the first metric, and then by further ones as long as some scores are in no table yet."""
    declared, copies = _declared_metrics(records), copies_of_data(records)
    if view.metrics:
        leads = [key for name in view.metrics for key in declared if key[0] == name]
    else:
        leads = _main_metrics(declared)
    listed: set[tuple[str, str, str]] = set()
    for lead in leads:
        name, judge, evaluator = lead
        leading = [record for record in records if (record.judge, record.evaluator) == (judge, evaluator)]
        rival_judges = {key[1:] for key in declared if key[0] == name or key[2] == evaluator} - {(judge, evaluator)}
        usable = [record for record in records if (record.judge, record.evaluator) not in rival_judges]
        for cells, methods in by_coverage(leading, copies, (*RIVALS, view.against)).items():
            own = _entries(leading, methods, cells)
            if all(_name(record) in listed for entry in own for record in entry.records):
                continue
            table = _table(_entries(usable, methods, cells), cells, lead, view, copies)
            if any(entry.score(table.lead) for entry in table.entries):
                listed |= _listed_by(table, view)
                yield table


def _name(record: Record) -> tuple[str, str, str]:
    return record.run + record.method_version, record.judge, record.evaluator


def _listed_by(table: Table, view: View) -> set[tuple[str, str, str]]:
    """The records whose scores the table shows, or of which it says why they have none."""
    names = {_name(r) for r in table.records() if all(score.value is None for score in r.scores)}
    for measure in table.shown if view.metrics else table.main_measures:
        names |= {_name(record) for record, _ in table.undefined(measure)}
        names |= {_name(record) for entry in table.entries for _, record in entry.runs(measure).values()}
    return names


MetricKey = tuple[str, str, str]
"""The metric's name, the judge and the evaluator."""


def _declared_metrics(records: Sequence[Record]) -> dict[MetricKey, Metric]:
    """By priority."""
    declared = {(m.name, record.judge, record.evaluator): m for record in records for m in record.metrics}
    return dict(sorted(declared.items(), key=lambda item: (-item[1].priority, item[0])))


def _main_metrics(declared: dict[MetricKey, Metric]) -> list[MetricKey]:
    first: dict[tuple[str, str], MetricKey] = {}
    for key in declared:
        first.setdefault(key[1:], key)
    return list(first.values())


def _entries(records: list[Record], methods: list[str], cells: tuple[Cell, ...]) -> list[Entry]:
    wanted = set(cells)
    by_method: dict[str, list[Record]] = {method: [] for method in methods}
    for record in records:
        if record.method in by_method and cell_of(record) in wanted:
            by_method[record.method].append(record)
    return [
        Entry(method=method, family=own[0].family, backbone=own[0].backbone, records=own)
        for method, own in by_method.items()
    ]


def _table(
    entries: list[Entry], cells: tuple[Cell, ...], lead: MetricKey, view: View, copies: dict[str, list[Part]]
) -> Table:
    records = [record for entry in entries for record in entry.records]
    declared = _declared_metrics(records)
    measures = _measures(records, declared, cells)
    also_shown = [key for name in view.metrics for key in measures if key[0] == name and key != lead]
    merits, parts = _merits(entries, measures[lead]), parts_of(cells)
    first = records[0]
    return Table(
        dataset=first.dataset,
        preset=first.preset,
        protocol=first.protocol,
        protocol_id=first.protocol_id,
        shots=first.shots,
        cells=cells,
        entries=sorted(entries, key=lambda entry: (-merits.get(entry.method, float("-inf")), entry.method)),
        rivals={name: _rival(entries, name) for name in ([view.against] if view.against else RIVALS)},
        measures=list(measures.values()),
        shown=[measures[key] for key in (lead, *also_shown)],
        main_measures=[measures[key] for key in _main_metrics(declared)],
        other_copies=[other for part in parts for other in copies[part.category] if other != part],
    )


def _measures(
    records: list[Record], declared: dict[MetricKey, Metric], cells: tuple[Cell, ...]
) -> dict[MetricKey, Measure]:
    defined: set[tuple[str, str, str]] = set()
    undefined: set[tuple[str, str, str]] = set()
    for record in records:
        for score in record.scores:
            if not score.defect_type:
                (undefined if score.value is None else defined).add((score.metric, record.judge, record.category))
    models = {(record.judge, record.evaluator): record.model for record in records}
    never_defined, judges = undefined - defined, Counter(name for name, _, _ in declared)
    return {
        (name, judge, evaluator): Measure(
            metric=metric,
            judge=judge,
            model=models[judge, evaluator],
            label=name if judges[name] == 1 else f"{name}@{judge}",
            cells=tuple(cell for cell in cells if (name, judge, cell.part.category) not in never_defined),
        )
        for (name, judge, evaluator), metric in declared.items()
    }


def _merits(entries: Sequence[Entry], measure: Measure) -> dict[str, float]:
    """The scores, turned so that higher is better, and rounded so that the order of a sum breaks no tie."""
    sign = 1 if measure.metric.higher_is_better else -1
    ranked = [entry for entry in entries if entry.is_ranked]
    return {entry.method: round(sign * score.mean, 9) for entry in ranked if (score := entry.score(measure))}


def _rival(entries: list[Entry], name: str) -> Entry | None:
    """By its label, or else the newest of that family among those with the fewest changed settings."""
    family = [entry for entry in entries if name in (entry.method, entry.family)]
    family.sort(key=lambda entry: max(record.finished for record in entry.records), reverse=True)
    return min(family, key=lambda entry: (bool(entry.failures), len(entry.method)), default=None)
