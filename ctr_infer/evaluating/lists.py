"""Lists, judged by each next event, and by all that a user goes on to have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctr_infer.data.batches.tallies import evenly
from ctr_infer.errors import InputError
from ctr_infer.evaluating.contender import Contender
from ctr_infer.evaluating.figures import Estimates, Section, section, users_of
from ctr_infer.evaluation.counting import Counting, merged
from ctr_infer.evaluation.intervals import mean
from ctr_infer.evaluation.metrics import OWN, POPULAR
from ctr_infer.evaluation.ranks import CUTOFFS, DEPTH, NOTHING, best_first
from ctr_infer.limits import CANDIDATES
from ctr_infer.reporter import Reporter
from ctr_infer.runtime.retriever import Retriever

USERS_AT_ONCE = 64
SHOWN = 10  # of a list, for its precision


@dataclass(frozen=True)
class Lists:
    """A retriever has lists of its own. A ranker puts in order all that counting proposes."""

    reference: Contender  # in whose catalogue the lists are given
    contenders: Sequence[Contender]
    ranker: Contender | None  # which also orders each retriever's shortlist
    counting: Counting | None
    repeats: bool
    reporter: Reporter

    def of_next_events(self, most: int) -> Section:
        """A list before each event, from all that came before it."""
        reference, chosen = self.reference, self._positives()
        chosen = chosen[evenly(len(chosen), most)]
        if not self.repeats:  # lists leave a user's items out, so a stray repeat is no test
            pairs = zip(self._items(chosen), map(reference.samples.past_items, chosen), strict=True)
            chosen = chosen[[item not in past for item, past in pairs]]
        if not len(chosen):
            raise InputError("No row is a positive with an item that is new to its user.")
        lists = self._lists(chosen, "Listing for each event", keep_seen=self.repeats)
        hits = {name: each == self._items(chosen)[:, None] for name, each in lists.items()}
        gains, users = 1 / np.log2(np.arange(DEPTH) + 2), users_of(reference, chosen)

        def estimate(mask: np.ndarray) -> Estimates:
            return {
                name: {
                    f"{metric}@{k}": mean(found[:, :k] @ worth[:k], mask, users)
                    for k in CUTOFFS
                    for metric, worth in (("hr", np.ones(DEPTH)), ("ndcg", gains))
                }
                for name, found in hits.items()
            }

        curves = {name: found.mean(0).cumsum().tolist() for name, found in hits.items()}
        return section(reference, chosen, estimate) | {"hit_rates": curves}

    def of_users(self, most: int) -> Section | None:
        """One list for each user who has a past, from before their first event in the file."""
        reference, samples, positives = self.reference, self.reference.samples, self._positives()
        _, firsts = np.unique(users_of(reference, positives), return_index=True)
        lasts, has_past = np.append(firsts[1:], len(positives)), samples.stop > samples.start
        kept = np.flatnonzero(has_past[positives[firsts]])
        if not len(kept := kept[evenly(len(kept), most)]):
            return None
        chosen = positives[firsts[kept]]
        later = [self._items(positives[firsts[each] : lasts[each]]) for each in kept]
        new = list(map(np.setdiff1d, later, map(samples.past_items, chosen)))
        of_new = self._lists(chosen, "Listing new items for each user", keep_seen=False)
        of_all = of_new
        if self.repeats:
            of_all = self._lists(chosen, "Listing for each user", keep_seen=True)
        users, has_new = users_of(reference, chosen), np.array([len(each) > 0 for each in new])
        if OWN in of_all:  # with a user's own items barred, counting them is only popularity
            of_new[OWN] = of_new[POPULAR]
        precisions = {
            name: (_precisions(each, later), _precisions(of_new[name], new))
            for name, each in of_all.items()
        }

        def estimate(mask: np.ndarray) -> Estimates:
            found = {}
            for name, (in_all, in_new) in precisions.items():
                found[name] = {f"precision@{SHOWN}": mean(in_all, mask, users)}
                if self.repeats:  # or else every list is of new items
                    found[name][f"new_precision@{SHOWN}"] = mean(in_new, mask & has_new, users)
            return found

        return section(reference, chosen, estimate, by_item=False)

    def _positives(self) -> np.ndarray:
        samples = self.reference.samples
        return np.flatnonzero(samples.store.facts["label"][samples.rows])

    def _items(self, chosen: np.ndarray) -> np.ndarray:
        samples = self.reference.samples
        return samples.store.item_rows[samples.rows[chosen]]

    def _lists(self, chosen: np.ndarray, task: str, *, keep_seen: bool) -> dict[str, np.ndarray]:
        """`[U, DEPTH]` by name. Histories of like length go together, so little is padding."""
        self.reporter.begin(task, len(chosen))
        samples, parts = self.reference.samples, []
        order = (samples.stop[chosen] - samples.start[chosen]).argsort(kind="stable")
        for some in np.split(chosen[order], range(USERS_AT_ONCE, len(chosen), USERS_AT_ONCE)):
            parts.append(dict(self._some_lists(some, keep_seen)))
            self.reporter.advance(len(some))
        return {n: np.concatenate([x[n] for x in parts])[order.argsort()] for n in parts[0]}

    def _some_lists(self, chosen: np.ndarray, keep_seen: bool) -> Iterator[tuple[str, np.ndarray]]:
        reference, ranker, counted = self.reference, self.ranker, {}
        if self.counting:
            counted = self.counting.lists(reference.pasts(chosen), keep_seen=keep_seen)
        for each in self.contenders:
            if not isinstance(each.model, Retriever):
                yield each.name, _ordered(each, chosen, merged(counted), reference)
                continue
            most = CANDIDATES if ranker else DEPTH
            inputs, pasts = each.inputs(chosen[:, None]), each.pasts(chosen)
            found = each.model.encoded_shortlists(inputs, pasts, most, keep_seen=keep_seen)
            shortlists = np.full((len(chosen), max(DEPTH, *map(len, found))), NOTHING)
            for row, items in zip(shortlists, found, strict=True):
                row[: len(items)] = items
            yield each.name, reference.own_items(shortlists[:, :DEPTH], each)
            if ranker:
                ordered = _ordered(ranker, chosen, shortlists, each)
                yield f"{each.name} + {ranker.name}", reference.own_items(ordered, each)
        yield from counted.items()


def _ordered(
    ranker: Contender, chosen: np.ndarray, items: np.ndarray, owner: Contender
) -> np.ndarray:
    """The best of some `items` of the `owner`'s catalogue."""
    inputs = ranker.inputs(chosen[:, None], ranker.own_items(items, owner))
    return best_first(items, ranker.model.score_encoded(inputs))


def _precisions(lists: np.ndarray, wanted: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([np.isin(x[:SHOWN], own).mean() for x, own in zip(lists, wanted, strict=True)])
