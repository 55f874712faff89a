"""Finds the columns that are known only after an impression, by their values and their names.

Values give away a copy of the label, a watch time or a purchase. A follow is too rare to show in
them, so a name counts too, where the values are of the kind that it names. In a log, whatever else
says much about a label is in doubt, unless it is plainly part of the offer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import lgamma, log, sqrt

import numpy as np

from ctr_infer.data.detect.hints import Hint, outcome_hint
from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY
from ctr_infer.data.detect.profiles import Profile, in_batches
from ctr_infer.data.read.numbers import parse_number_columns
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import stacked
from ctr_infer.schema import Column, Kind, Schema

# The AUC of a column alone, at which it ...
CERTAIN = 1 - EXCEPTIONS / 2  # is an outcome
SUSPECT = 0.96  # is in doubt, or is an outcome if its name may be one's
TELLING = 0.7  # is in doubt if its name may be an outcome's
STRONG = 0.62  # is in doubt in a log, whatever its name
RELATED = 0.6  # is an outcome if its name may be one's, and the file has others

GREAT_LIFT, SOME_LIFT = 10, 2  # times as often in positives: a sign of an outcome, and a doubt

_SAMPLE_ROWS = 3000  # of each class
_BINS = 16


@dataclass(frozen=True)
class Suspect:
    """A column of a log with labels."""

    column: Column
    profile: Profile
    is_attribute: bool  # whether the item or the user determines it
    varies_for_an_item: bool  # whether the rows show that it is not the item's


@dataclass(frozen=True)
class _Evidence:
    """How a column goes with one label. Its usual value is the commonest among the negatives."""

    label: str
    positives: int
    negatives: int
    hits: int  # positives without the usual value
    strays: int  # negatives without it
    auc: float  # below 0.5 for a number that is lower in positives
    is_signed: bool = False  # whether it goes below 0, as no time, count or share does
    strength: float = 0.5  # the AUC of what a model could learn from it, in whatever order
    is_place: bool = False  # whether its values are like places on a page

    @property
    def is_one_sided(self) -> bool:
        """Whether only positives depart from the usual value, and not by chance.

        A stray negative is a fault in the logging. A sparse feature has many among its rows.
        """
        hits, strays = self.hits, self.strays
        if not hits or strays > max(1, EXCEPTIONS * hits):
            return False
        if strays / self.negatives > 2 * EXCEPTIONS * hits / self.positives:  # negatives are rare
            return False
        ways = lgamma(hits + strays + 1) - lgamma(hits + 1) - lgamma(strays + 1)
        return ways + hits * log(self.positives / (self.positives + self.negatives)) < log(1e-3)

    @property
    def lift(self) -> float:
        """How many times likelier a positive is to depart from the usual value, at the least."""
        hits, strays = self.hits - 2 * sqrt(self.hits), self.strays + 2 * sqrt(self.strays + 1)
        return hits / self.positives / (strays / self.negatives)

    @property
    def is_strong(self) -> bool:
        """By two standard errors of the sample's AUC."""
        sizes = (min(each, _SAMPLE_ROWS) for each in (self.positives, self.negatives))
        return self.strength >= STRONG + 2 * sqrt(sum(1 / each for each in sizes) / 12)


def find_outcomes(
    table: Relation, schema: Schema, positives: Mapping[str, str], suspects: Sequence[Suspect]
) -> tuple[dict[str, str], dict[str, str]]:
    """Why each outcome is one, and the label that each column in doubt may give away.

    `positives` is each label's SQL.
    """
    weighed = [
        (suspect, each)
        for label, is_positive in positives.items()
        for suspect, each in _weigh(table, schema, label, is_positive, suspects)
    ]
    found: dict[str, str] = {}
    for has_others in (False, True):  # a file that logs one outcome is likely to log more
        for suspect, evidence in weighed if found or not has_others else ():
            if reason := _why_outcome(suspect, evidence, has_others):
                found.setdefault(suspect.column.name, reason)
    doubts = {
        suspect.column.name: evidence.label
        for suspect, evidence in weighed
        if suspect.column.name not in found
        and _is_in_doubt(suspect, evidence, bool(found), schema.layout.is_log)
    }
    return found, doubts


def _hint(suspect: Suspect, evidence: _Evidence) -> Hint:
    """The name's hint, or less where the values are not of the kind that it names."""
    hint, is_flag = outcome_hint(suspect.column.name), suspect.profile.distinct <= 2
    if hint in (Hint.HONEST, Hint.NONE):
        return hint
    if not is_flag and (suspect.column.kind != Kind.NUMBER or evidence.is_signed):
        return Hint.NONE
    is_sparse = 10 * evidence.strays < evidence.negatives
    match hint:
        case Hint.REACTION if not (is_flag or is_sparse):  # a `market_share`
            return Hint.NONE
        case Hint.VERDICT if not suspect.varies_for_an_item:
            return Hint.MAYBE
        case Hint.COUNT:  # one that most rows have is the item's or the user's so far
            return Hint.MAYBE if is_sparse else Hint.NONE
    return hint


def _why_outcome(suspect: Suspect, evidence: _Evidence, has_others: bool) -> str | None:
    gives_away, hint = f"it gives away {evidence.label!r}", _hint(suspect, evidence)
    if evidence.is_one_sided:
        return gives_away
    if suspect.is_attribute or hint == Hint.HONEST:
        return None
    if max(evidence.auc, 1 - evidence.auc) > CERTAIN:
        return gives_away
    auc, lift = (RELATED, 1) if has_others else (SUSPECT, GREAT_LIFT)
    if hint == Hint.NONE or (hint == Hint.MAYBE and evidence.auc < auc and evidence.lift < lift):
        return None
    return "it looks like an outcome (see --known-before)"


def _is_in_doubt(suspect: Suspect, evidence: _Evidence, has_others: bool, is_log: bool) -> bool:
    hint = _hint(suspect, evidence)
    if suspect.is_attribute or hint == Hint.HONEST:
        return False
    if min(evidence.positives, evidence.negatives) < 2 * MANY:
        return False
    if is_log and not evidence.is_place and (evidence.is_strong or evidence.lift >= GREAT_LIFT):
        return True
    if hint == Hint.MAYBE:
        return evidence.auc >= TELLING or evidence.lift >= SOME_LIFT
    is_suspect = evidence.auc >= SUSPECT and not evidence.is_signed
    return is_suspect or (has_others and evidence.lift >= GREAT_LIFT)


def _weigh(
    table: Relation, schema: Schema, label: str, is_positive: str, suspects: Sequence[Suspect]
) -> Iterator[tuple[Suspect, _Evidence]]:
    positives, negatives = table.one(f"count_if({is_positive}), count_if(NOT {is_positive})")
    if not (positives and negatives and suspects):
        return
    fewer = min(positives, negatives)
    wanted = [x for x in suspects if _is_number(x) or (schema.layout.is_log and not x.is_attribute)]
    samples = dict(_sample(table, schema, is_positive, wanted if 2 * fewer >= MANY else []))
    for batch in in_batches(suspects):
        cells = [f"hash({table[each.column.name]})" for each in batch]
        query = f"""
            SELECT k, count(*), sum(p) - max((n, p))[2], sum(n) - max(n), sum(least(p, n)),
                sum(greatest(p / {positives}, n / {negatives})) / 2
            FROM (
                SELECT k, count_if(y)::BIGINT AS p, count(*) - p AS n
                FROM {stacked(table.name, cells, f"{is_positive} AS y")} GROUP BY k, v)
            GROUP BY k ORDER BY k"""
        for k, values, hits, strays, mistakes, accuracy in table.db.execute(query).fetchall():
            # With few rows to a value, any column seems to tell the classes apart.
            is_shown = positives + negatives >= MANY * values
            is_shown = is_shown and (fewer >= 2 * values + MANY or not mistakes)
            evidence = _Evidence(label, positives, negatives, hits, strays, 0.5)
            if sample := samples.get(batch[k].column.name):
                evidence = _with_sample(evidence, batch[k], *sample)
            if is_shown and (not _is_number(batch[k]) or accuracy > CERTAIN):
                evidence = replace(evidence, auc=accuracy)
            yield batch[k], evidence


def _is_number(suspect: Suspect) -> bool:
    return suspect.column.kind == Kind.NUMBER


def _sample(
    table: Relation, schema: Schema, is_positive: str, suspects: Sequence[Suspect]
) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """Labels and values: a number with empty cells lowest, or else the cell's hash."""
    sample = " UNION ALL ".join(
        f"(SELECT row FROM {table.name} WHERE {each} ORDER BY hash(row) LIMIT {_SAMPLE_ROWS})"
        for each in (is_positive, f"NOT {is_positive}")
    )
    for batch in in_batches(suspects):
        numbers = {x.column.name: x for x in batch if _is_number(x)}
        odd = {
            k: x.column.missing for k, x in numbers.items() if x.profile.plain < x.profile.numbers
        }
        parsed = {x.column.name: f"hash({table[x.column.name]})::DOUBLE" for x in batch}
        parsed |= {name: f"try_cast({table[name]} AS DOUBLE)" for name in numbers}
        parsed |= parse_number_columns(table, odd, schema.decimal)
        cells = ", ".join(f"coalesce({x}, '-inf') AS x{k}" for k, x in enumerate(parsed.values()))
        query = f"""
            SELECT {is_positive} AS y, {cells} FROM {table.name} WHERE row IN ({sample})
            ORDER BY hash(row)"""
        labels, *columns = table.db.execute(query).fetchnumpy().values()
        for name, values in zip(parsed, columns, strict=True):
            yield name, (labels, np.where(np.isnan(values), -np.inf, values))


def _with_sample(
    evidence: _Evidence, suspect: Suspect, labels: np.ndarray, values: np.ndarray
) -> _Evidence:
    if not _is_number(suspect):
        return replace(evidence, strength=_learnt_auc(labels, values))
    auc, ranks = _auc(labels, values), np.sort(values).searchsorted(values)
    learnt = _learnt_auc(labels, ranks * _BINS // len(ranks))
    below_zero = np.unique(values[np.isfinite(values) & (values < 0)])  # -1 is "missing"
    return replace(
        evidence,
        auc=auc,
        is_signed=len(below_zero) > 1,
        strength=max(auc, 1 - auc, learnt),
        is_place=1 - SUSPECT < auc < 0.5 and _counts_places(evidence, suspect, labels, values),
    )


def _counts_places(
    evidence: _Evidence, suspect: Suspect, labels: np.ndarray, values: np.ndarray
) -> bool:
    """Whole numbers from 0 or 1 on, of which the later are no commoner: every page has a top."""
    own = suspect.profile
    if own.least not in (0, 1) or not 2 < own.integers == own.numbers > own.most - own.least:
        return False
    shifts = np.sign(values - (own.least + own.most) / 2)
    lean = evidence.positives * shifts[labels].mean() + evidence.negatives * shifts[~labels].mean()
    return bool(lean < 0.1 * (evidence.positives + evidence.negatives))


def _learnt_auc(labels: np.ndarray, values: np.ndarray) -> float:
    """Each half of the rows is scored by its values' rates in the other, so that rare values gain
    nothing by chance.
    """
    cells = 2 * np.unique(values, return_inverse=True)[1] + np.arange(len(values)) % 2
    size = cells.max() + 2
    surplus, rows = np.bincount(cells, labels - labels.mean(), size), np.bincount(cells, None, size)
    return _auc(labels, (surplus / (rows + 1))[cells ^ 1])


def _auc(labels: np.ndarray, scores: np.ndarray) -> float:
    hits, others = np.sort(scores[labels]), np.sort(scores[~labels])
    wins = others.searchsorted(hits, "left") + others.searchsorted(hits, "right")
    return float(wins.mean() / (2 * len(others)))
