"""Censored responses. The expected intervals are those that R's survival package prints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gamlsspy.formula import Response
from tests.formula.helpers import build

pytestmark = pytest.mark.filterwarnings("error")
INF = np.inf
DATA = pd.DataFrame(
    {"t": [1.0, 2, 3, 4], "u": [2.0, 3, 3, 5], "d": [1, 0, 1, 0], "s": [2, 1, 2, 1], "four": [0, 1, 2, 3]}
).assign(lo=[1, None, 3, 2], hi=[2, 2, 3, None], word=["dead", "alive"] * 2)
RIGHT = [[1, 1], [2, INF], [3, 3], [4, INF]]


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("Surv(t, d)", RIGHT),
        ("Surv(t, s)", RIGHT),
        ("survival::Surv(event=word == 'dead', time=t)", RIGHT),
        ("Surv(t + 5, time2=d, origin=5)", RIGHT),
        ("Surv(t)", [[1, 1], [2, 2], [3, 3], [4, 4]]),
        ("Surv(t, s, type='l')", [[1, 1], [-INF, 2], [3, 3], [-INF, 4]]),
        ("Surv(lo, hi, type='interval2')", [[1, 2], [-INF, 2], [3, 3], [2, INF]]),
        ("Surv(t, ifelse(four == 3, u, NA), four, type='interval')", [[1, INF], [2, 2], [-INF, 3], [4, 5]]),
    ],
)
def test_intervals(left, expected):
    frame = build(f"{left} ~ 1", DATA)
    assert frame.response.is_censored
    assert_array_equal(frame.y, np.column_stack([expected, [-INF] * 4]))
    assert_array_equal(Response.from_dict(frame.response.to_dict()).evaluate(DATA[1:2]), frame.y[1:2])


def test_delayed_entry():
    with pytest.warns(UserWarning, match="row 2.*no time at risk"):
        frame = build("Surv(t, u, d) ~ 1", DATA)
    assert (frame.y.tolist(), frame.n_dropped) == ([[2, 2, 1], [3, INF, 2], [5, INF, 4]], 1)


def test_missing_rows():
    data = DATA.assign(hi=[2, None, 3, None], x=[1, 0, 2, 3])
    frame = build("Surv(lo, hi, type='interval2') ~ log(x)", data)
    assert frame.index.tolist() == [0, 2, 3]
    assert np.isnan(frame.response.evaluate(data)).all(axis=1).tolist() == [False, True, False, False]
    assert build("Surv(t, d) ~ 1", DATA.assign(d=[1, None, 0, 1])).n_dropped == 1


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ("Surv(u, t, type='interval2')", {}, "u is above the upper bound t at row 0"),
        ("Surv(u, t, d)", {}, "u is after the exit time t at row 0"),
        ("Surv(t, four)", {}, "four is an unknown status at row 2"),
        ("Surv(t, word)", {}, "word == 'dead'"),
        ("Surv(log(t - 2), u, type='interval2')", {}, "undefined at row 0"),
        ("Surv(t, d > 1)", {}, "every row censored"),
        ("Surv(t, s)", {"subset": "d == 0"}, "every row censored"),
        ("Surv(t, u, type='interval')", {}, "interval2"),
        ("Surv(t, d, type='mstate')", {}, "type must be"),
        ("log(Surv(t, d))", {}, "whole left side"),
    ],
)
def test_bad_responses(left, options, message):
    with pytest.raises(ValueError, match=message):
        build(f"{left} ~ 1", DATA, **options)


def test_new_data_keep_the_coding_of_training():
    with pytest.raises(ValueError, match="unknown status"):
        build("Surv(t, s) ~ 1", DATA).response.evaluate({"t": [1], "s": [0]})
