import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gamlsspy.distinct import distinct_rows, find_repeats

FLOATS = st.sampled_from([0.0, -0.0, 1.5, 1e300, np.inf, -np.inf, np.nan])


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), FLOATS, FLOATS), max_size=30))
def test_distinct_rows_are_those_of_a_set(rows):
    table = np.array(rows, dtype=float).reshape(-1, 4)
    codes = list(table[:, :2].T.astype(int))
    found = distinct_rows([*codes, table[:, 2:]])
    assert_array_equal(table[found.examples][found.codes], table)
    assert len(found.examples) == len({repr(row) for row in (table + 0.0).tolist()})
    ordered = np.unique(table[:, :2], axis=0)
    assert_array_equal(table[distinct_rows(codes).examples, :2], ordered)
    assert (find_repeats(codes, len(rows), 5) is None) == (len(ordered) > 5)
