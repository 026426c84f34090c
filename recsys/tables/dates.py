"""Parses times: dates as people write them, and steps."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import floats, whole
from recsys.config import STEP
from recsys.database import query, render
from recsys.tables.numbers import as_number
from recsys.tables.spelling import Spelling, any_true, as_token, by_distinct, only_reading, refuse, without

TIME = pa.timestamp("us")
_EARLIEST, _LATEST = np.array(["1700-01-01", "2260-01-01"], "datetime64[us]").astype(np.int64)


def as_date(column: pa.Array, spelling: Spelling) -> pa.Array:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        dates = column.cast(TIME, safe=False)
        if spelling.missing:
            stand_ins = _dates(pa.array(spelling.missing), spelling.date_order or "dmy").drop_null()
            dates = without(dates, pc.is_in(dates, stand_ins))
    else:
        dates = by_distinct(_written_date)(column, spelling)
    since_1970 = floats(dates.cast(pa.int64()))
    refuse(pa.array((since_1970 < _EARLIEST) | (since_1970 > _LATEST)), "is not a date between 1700 and 2260")
    return dates


def _dates(text: pa.Array, order: str) -> pa.Array:
    sql = render("read_dates", order="%d %m" if order == "dmy" else "%m %d")
    return whole(query(sql, texts=pa.table({"text": text}))["time"])


def _written_date(column: pa.Array, spelling: Spelling) -> pa.Array:
    text = as_token(column, spelling)
    orders = [spelling.date_order or "dmy"]
    if not spelling.date_order and any_true(pc.match_substring_regex(text, r"^\d{1,2}[-/.]\d")):
        orders.append("mdy")
    readings = {order: _dates(text, order) for order in orders}
    return only_reading(text, readings, spelling, "a date", "date_order: dmy or date_order: mdy")


def as_step(column: pa.Array, spelling: Spelling) -> pa.Array:
    microseconds = pc.round(pc.multiply(as_number(column, spelling), float(STEP)))
    refuse(pc.greater(pc.abs(microseconds), 8e15), "is beyond the limit of 8e12 steps")
    return microseconds.cast(pa.int64()).cast(TIME)
