"""Values as people write them."""

from datetime import datetime

import pyarrow as pa
import pytest

from recsys.tables.spelling import BadValues, Spelling
from recsys.tables.values import infer, parse


def read(values, kind, **spelling):
    return parse(pa.array(values), kind, Spelling(**spelling)).to_pylist()


def test_ids_stay_distinct_and_unchanged():
    ids = ["007", "7", "9007199254740993", "Zoë", "zoë", "NA"]
    assert read(ids, "id") == ids


@pytest.mark.parametrize("column", [[17], [17.0], ["17.0"], [" 17 "]])
def test_one_id_in_any_type(column):
    assert read(column, "id") == ["17"]


def test_a_long_id_held_as_a_float_keeps_its_digits():
    assert read([12345678901234.0, None, float("nan")], "id") == ["12345678901234", None, None]


@pytest.mark.parametrize("column", [[2.0**53], ["1.23457E+15"]])
def test_a_rounded_id_is_refused(column):
    with pytest.raises(BadValues):
        read(column, "id")


def test_categories_ignore_case_and_outer_spaces():
    assert read(["Photography", "photography ", "NA", " ", "Zoe\u0308"], "category") == [
        "photography",
        "photography",
        "na",
        None,
        "zoë",
    ]


@pytest.mark.parametrize(
    "value", [["b", "A", "a"], "a, b", "b;a", "a|b|", '["a","b"]', "['a', 'b']", "{a,b}", "[a, b]"]
)
def test_a_set_in_any_spelling(value):
    assert read([value, None], "set") == [["a", "b"], []]


def test_a_quoted_member_may_hold_a_comma():
    assert read(['["a, b", "c"]', "[]", '{tv,"cable tv"}'], "set") == [["a, b", "c"], [], ["cable tv", "tv"]]


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        (["$1,200.00", "3"], [1200, 3]),
        (["$75,000", "3"], [75_000, 3]),
        (["1.200,50", "7"], [1200.5, 7]),
        (["CHF 1'200'000", "-$ 5", "($7)", "5 %"], [1_200_000, -5, -7, 0.05]),
        (["1 200,5 €", "-2"], [1200.5, -2]),
        (["1,200", "1,200,000"], [1200, 1_200_000]),
        (["1.200", "2.500"], [1.2, 2.5]),
        (["(5)", "1e3", "50%", "+4", "N/A", ""], [-5, 1000, 0.5, 4, None, None]),
    ],
)
def test_numbers(column, numbers):
    assert read(column, "number") == numbers


@pytest.mark.parametrize(
    ("column", "kind", "spelling", "option"),
    [
        (["1,200", "5"], "number", {}, "decimal"),
        (["€12.500", "900 €"], "number", {}, "decimal"),
        (["1.200", "5"], "number", {"semicolons": True}, "decimal"),
        (["03/04/2024"], "date", {}, "date_order"),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(column, kind, spelling, option):
    with pytest.raises(BadValues) as caught:
        read(column, kind, **spelling)
    assert option in caught.value.option


def test_options_settle_ambiguity():
    assert read(["1,200"], "number", decimal=".") == read(["1.200"], "number", decimal=",") == [1200]
    assert read(["03/04/2024"], "date", date_order="dmy") == read(["04/03/2024"], "date", date_order="mdy")


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25 14:30",
        "2024-03-25T14:30:00Z",
        "2024-03-25T16:30:00+02:00",
        "2024-03-25 14:30:00 UTC",
        "2024/03/25 14:30:00",
        "25/03/2024 14:30",
        "25.03.2024 14:30:00",
        "3/25/24 2:30 PM",
        "25 Mar 2024 14:30",
        "March 25, 2024 2:30 PM",
    ],
)
def test_dates(text):
    assert read([text], "date") == [datetime(2024, 3, 25, 14, 30)]


def test_one_date_settles_the_order_of_the_column():
    assert read(["03/04/2024", "03/25/2024"], "date")[0] == datetime(2024, 3, 4)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        *((["1", each], "number") for each in ("soon", "19€99", "$10 $20", "5'11", "10 20")),
        ([1.0, float("inf")], "number"),
        (["2024-01-01", "2024-02-30"], "date"),
        (["2024-01-01", "infinity"], "date"),
        (["2024-01-01", "9999-12-31"], "date"),
        (["yes", "maybe"], "outcome"),
    ],
)
def test_bad_values_are_pointed_out(column, kind):
    with pytest.raises(BadValues) as caught:
        read(column, kind)
    assert caught.value.rows.tolist() == [1]


def test_missing_lists_stand_ins_for_no_value():
    assert read(["soon", "2"], "number", missing=("soon",)) == read([-1, 2], "number", missing=("-1",)) == [None, 2]


def test_outcomes():
    assert read(["t", "No", "TRUE", "0", ""], "outcome") == [1, 0, 1, 0, None]


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (["1", "2"], "integer"),
        (["1", "2.5"], "number"),
        (["01", "2"], "text"),
        (["yes"], "flag"),
        (["2024-01-01"], "date"),
        (["R1", "R2"], "text"),
    ],
)
def test_undeclared_columns_are_inferred(column, kind):
    assert infer(pa.array(column), Spelling()) == kind


def test_a_time_does_not_take_the_zone_of_the_row_before():
    texts = [
        "2024-03-25 10:00:00 EST",
        "2024-03-25 11:00:00",
        "2024-03-25 12:00:00Z",
        "2024-03-25 15:00:00+02",
        "2024-03-26",
    ]
    assert [each.hour for each in read(texts, "date")] == [15, 11, 12, 13, 0]
