"""Text as terms."""

import unicodedata
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Index, Ints, as_lists, codes, members, paired, places, unpaired, whole

MAX_CHARACTERS = 20_000
MAX_TERMS = 50_000
MIN_TEXTS = 3
MAX_SHARE = 0.3
_SPELLED_OUT = 80


class _Spaces(dict[int, int]):
    """For `str.translate`: whatever is not part of a word becomes a space. Arrow takes 2 ms to compile that pattern."""

    def __missing__(self, point: int) -> int:
        self[point] = point if unicodedata.category(chr(point))[0] in "LMN" or chr(point) in "+#" else ord(" ")
        return self[point]


_SPACES = _Spaces()


def words(texts: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """The owner and the spelling of every word. `c++` and `c#` are words."""
    encoded = whole(texts).dictionary_encode()
    cut = pc.utf8_slice_codeunits(encoded.dictionary, 0, MAX_CHARACTERS)
    lower = pc.utf8_lower(pc.utf8_normalize(cut, "NFC")).to_pylist()
    plain = pa.array([each.translate(_SPACES).strip() or None for each in lower], pa.string())
    return members(pc.ascii_split_whitespace(plain).take(encoded.indices))


def fingerprints(texts: pa.Array) -> pa.Array:
    """Short keys that are equal where the words are."""
    encoded = texts.dictionary_encode()
    joined = pc.binary_join(as_lists(*words(encoded.dictionary), len(encoded.dictionary)), " ").to_pylist()
    short = [
        each if len(each) <= _SPELLED_OUT else blake2b(each.encode(), digest_size=12).hexdigest() for each in joined
    ]
    return pa.array([each or None for each in short], pa.string()).take(encoded.indices)


def fit_terms(texts: pa.Array | pa.ChunkedArray) -> dict[str, float]:
    """Words that are neither too rare to match nor too common to matter, with their inverse document frequency."""
    owners, found = words(texts)
    distinct = found.unique().sort()
    _, word = unpaired(np.unique(paired(owners, codes(found, distinct))))
    frequency, total = np.bincount(word, minlength=len(distinct)), len(texts) - texts.null_count
    useful = np.flatnonzero((frequency >= MIN_TEXTS) & (frequency <= MAX_SHARE * total))
    kept = np.sort(useful[np.argsort(-frequency[useful], kind="stable")[:MAX_TERMS]])
    return dict(zip(distinct.take(kept).to_pylist(), np.log(total / frequency[kept]).round(4).tolist(), strict=True))


def best_terms(texts: pa.Array | pa.ChunkedArray, terms: Index, rarity: np.ndarray, most: int) -> pa.ListArray:
    """Each text's most informative terms, by TF-IDF."""
    owners, found = words(texts)
    term = terms.codes(found)
    distinct, repeats = np.unique(paired(owners, term)[term >= 0], return_counts=True)
    owners, term = unpaired(distinct)
    by_weight = np.lexsort((-(1 + np.log(repeats)) * rarity[term], owners))
    kept = np.sort(by_weight[places(owners) < most])
    return as_lists(owners[kept], terms.known.take(term[kept]), len(texts))
