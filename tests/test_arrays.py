import numpy as np
import pytest

from recsys.arrays import ranked


@pytest.mark.parametrize(("size", "span"), [(0, 5), (50, 10), (5_000, 300), (5_000, 10**12)])
def test_ranked_agrees_with_numpy_whichever_way_it_takes(size, span):
    values = np.random.default_rng(0).integers(-1, span, size)
    for found, expected in zip(ranked(values), np.unique(values, return_inverse=True), strict=True):
        assert np.array_equal(found, expected)
