"""Candidates: the items most active under a request's keys, among those that it may be given."""

import numpy as np
from scipy import sparse

from recsys.arrays import Floats, Ints, best_in_lists, offsets, owners_of, places, ranges, ranked, sizes_of, slices
from recsys.features.gather import keys_per_context
from recsys.features.keys import Pairs
from recsys.features.totals import ALL_ITEMS
from recsys.rank.criteria import Criteria

LEADERS = 400
"""How many of each key's items are looked at, unless that leaves a request short of candidates."""

_PAIRS_AT_ONCE = 2_000_000


def retrieve(criteria: Criteria, most: int) -> Pairs:
    """Up to `most` items for each request, best first. Fewer only where fewer are allowed."""
    everyone = np.arange(len(criteria.batch))
    found = _by_share(criteria, everyone, max(LEADERS, most), most)
    if len(short := _short(found, everyone, most)):
        found = Pairs.joined([found[~np.isin(found.request, short)], _by_share(criteria, short, None, most)])
    if len(short := _short(found, everyone, most)):  # only items with no history are left
        rest = first_allowed(criteria, short, criteria.catalogue.listed, most)
        found = found.followed_by(rest)
        found = found[places(found.request) < most]
    return found


def first_allowed(criteria: Criteria, requests: Ints, order: Ints, most: int) -> Pairs:
    """For each of the requests, the first `most` items in this order that it may be given."""
    found = Pairs(requests[:0], order[:0])
    start, width = 0, 2 * most
    while len(requests) and start < len(order):
        items, more = order[start : start + width], [found]
        for run in slices(len(requests), max(_PAIRS_AT_ONCE // len(items), 1)):
            pairs = Pairs(np.repeat(requests[run], len(items)), np.tile(items, len(requests[run])))
            pairs = pairs[criteria.allow(pairs)]
            more.append(pairs[places(pairs.request) < most])
        found = Pairs.joined(more)
        requests, start, width = _short(found, requests, most), start + width, 4 * width
    return found[places(found.request) < most]


def _by_share(criteria: Criteria, requests: Ints, leaders: int | None, most: int) -> Pairs:
    """Scores an item by its share of the activity under each of the request's keys: one sparse product."""
    batch, contexts = criteria.batch, len(criteria.schema.contexts)
    sizes = sizes_of(batch.slot_starts)[requests]
    owner: Ints
    slots, owner = ranges(batch.slot_starts[requests], sizes), np.arange(len(requests)).repeat(sizes)
    keys, key = ranked(batch.slot_key[slots])
    weight = keys_per_context(batch, contexts)[batch.slot_request[slots], batch.slot_context[slots]] ** -0.5
    asking = _sparse(weight.astype(np.float32), owner, key, (len(requests), len(keys)))
    shares = _shares(criteria, keys, leaders)

    widest = min(np.bincount(owner, sizes_of(shares.indptr)[key]).max(initial=0), shares.shape[1])
    found = [Pairs(requests[:0], requests[:0])]
    for run in slices(len(requests), max(int(_PAIRS_AT_ONCE // (widest + 1)), 1)):
        scores = (asking if run.stop - run.start == len(requests) else asking[run]) @ shares
        owner = owners_of(scores.indptr)
        allowed = criteria.allow(Pairs(requests[run][owner], scores.indices))
        owner, item, _ = best_in_lists(
            owner[allowed], scores.indices[allowed], scores.data[allowed], scores.shape[0], most
        )
        found.append(Pairs(requests[run][owner], item))
    return Pairs.joined(found)


def _sparse(values: Floats, row: Ints, column: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((values, column.astype(np.int32), offsets(row, shape[0]).astype(np.int32)), shape)


def _shares(criteria: Criteria, keys: Ints, most: int | None) -> sparse.csr_array:
    """Shape (keys, items). The 1 below keeps a key that was met once from outweighing a well-known one."""
    leaders = criteria.reader.leaders(criteria.batch.keys.take(keys), most)
    is_total = leaders.item == ALL_ITEMS
    total: Floats = np.ones(len(keys), np.float32)
    total[leaders.key[is_total]] += leaders.activity[is_total]
    key, item, activity = leaders.key[~is_total], leaders.item[~is_total], leaders.activity[~is_total]
    return _sparse(activity / total[key], key, item, (len(keys), len(criteria.catalogue.ids)))


def _short(found: Pairs, requests: Ints, most: int) -> Ints:
    return requests[np.bincount(found.request, minlength=requests.max(initial=0) + 1)[requests] < most]
