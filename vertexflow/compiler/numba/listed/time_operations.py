"""The listed operations on datetimes, dates and timedeltas."""

from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import time_library as own
from vertexflow.compiler.numba.listed.delegation import by_python
from vertexflow.compiler.numba.listed.number_operations import EQUALITY, ORDER
from vertexflow.compiler.numba.listed.table import Maker, Operation, by, each, listed, written
from vertexflow.compiler.numba.native_types import FLOAT, INT, TEXT
from vertexflow.compiler.numba.operations import COMPARISONS
from vertexflow.compiler.numba.rules import Rule, Type, constant_rule, identity
from vertexflow.compiler.numba.value_types import DATE, DATETIME, TIMEDELTA

_FROM_WORDS: dict[object, Type] = {
    own.word: INT,
    own.as_datetime: DATETIME,
    own.as_date: DATE,
    own.as_timedelta: TIMEDELTA,
}

_EXPRESSIONS = {  # of the operands `a` and `b`, by the spellings that they compile
    ("moment + duration", "moment += duration"): "later(a, word(b))",
    ("moment - duration", "moment -= duration"): "later(a, -word(b))",
    ("moment - moment",): "as_timedelta((comparable(a, b) - word(b)) // 2)",
    ("duration + moment", "duration + day"): "b + a",
    ("moment.date()",): "date_of(a)",
    ("moment.hour",): "microseconds(a) % DAY // HOUR",
    ("moment.minute",): "microseconds(a) % HOUR // MINUTE",
    ("moment.second",): "microseconds(a) % MINUTE // SECOND",
    ("moment.microsecond",): "microseconds(a) % SECOND",
    ("day + duration", "day += duration"): "day_of(word(a) + b.days)",
    ("day - duration", "day -= duration"): "day_of(word(a) - b.days)",
    ("day - day",): "as_timedelta((word(a) - word(b)) * DAY)",
    ("day.year",): "calendar(a)[0]",
    ("day.month",): "calendar(a)[1]",
    ("day.day",): "calendar(a)[2]",
    ("day.toordinal()",): "word(a)",
    ("day.weekday()",): "(word(a) + 6) % 7",
    ("day.isoweekday()",): "(word(a) + 6) % 7 + 1",
    ("datetime.date.fromordinal(integer)",): "from_ordinal(a)",
    ("duration + duration", "duration += duration"): "as_timedelta(word(a) + word(b))",
    ("duration - duration", "duration -= duration"): "as_timedelta(word(a) - word(b))",
    ("duration * counter", "duration *= counter"): "as_timedelta(word(a) * b)",
    ("number * duration",): "b * a",
    ("duration / duration",): "word(a) / word(b)",
    ("duration // duration",): "word(a) // word(b)",
    ("duration % duration",): "as_timedelta(word(a) % word(b))",
    ("duration / counter", "duration /= counter"): "divided(a, b)",
    ("duration // counter",): "as_timedelta(word(a) // b)",
    ("-duration",): "as_timedelta(-word(a))",
    ("abs(duration)",): "as_timedelta(abs(word(a)))",
    ("bool(duration)",): "word(a) != 0",
    ("duration.days",): "word(a) // DAY",
    ("duration.seconds",): "word(a) % DAY // SECOND",
    ("duration.microseconds",): "word(a) % SECOND",
    ("duration.total_seconds()",): "word(a) / SECOND",
}


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies what `time_library` leaves to the compiler."""
    is_ours = getattr(function, "__module__", None) == own.__name__ and function in _FROM_WORDS
    return identity(_FROM_WORDS[function]) if is_ours else None


def _comparison(left: str) -> Maker:
    return lambda call: call.written(f"{left} {COMPARISONS[call.function]} word(b)", own)


def _of_its_date(*uses: str) -> list[Operation]:
    """Returns the entries for attributes and methods that a datetime has from its date."""
    return [entry for use in uses for entry in listed(written(f"a.date().{use}"), f"moment.{use}")]


OPERATIONS = [
    *listed(_comparison("comparable(a, b)"), each("moment {} moment", ORDER)),
    *listed(_comparison("word(a)"), each("moment {} moment", EQUALITY)),
    *listed(
        _comparison("word(a)"),
        each("day {} day", f"{ORDER} {EQUALITY}"),
        each("duration {} duration", f"{ORDER} {EQUALITY}"),
    ),
    *(entry for spellings, expression in _EXPRESSIONS.items() for entry in listed(written(expression, own), spellings)),
    *_of_its_date("year", "month", "day", "toordinal()", "weekday()", "isoweekday()"),
    *listed(lambda call: constant_rule(True), "bool(moment)", "bool(day)"),
    *listed(by(own.new_date), "datetime.date(calendar, calendar, calendar)"),
    *listed(by(own.new_datetime), "datetime.datetime(calendar, calendar, *calendar)"),
    *listed(by(own.new_datetime), "datetime.datetime(calendar, calendar, calendar, hour=calendar)", any_keywords=True),
    *listed(by(own.new_timedelta), "datetime.timedelta(*amount)"),
    *listed(by(own.new_timedelta), "datetime.timedelta(hours=amount, seconds=amount)", any_keywords=True),
    *listed(by_python(TIMEDELTA), each("duration {} fraction", "* *= / /=")),
    *listed(by_python(FLOAT), "moment.timestamp()"),
    *listed(by_python(TEXT), each("{}.isoformat()", "moment day"), each("{}.strftime(time_format)", "moment day")),
    *listed(by_python(DATETIME), "moment.replace(hour=calendar, day=calendar)", any_keywords=True),
    *listed(by_python(DATE), "day.replace(day=calendar)", any_keywords=True),
    *listed(by_python(DATETIME), "datetime.datetime.fromisoformat(iso_text)", "datetime.datetime.fromtimestamp(real)"),
    *listed(by_python(DATETIME), "datetime.datetime.strptime(iso_text, time_format)"),
    *listed(by_python(DATE), "datetime.date.fromisoformat(iso_text)"),
]
