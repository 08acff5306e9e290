"""The operations of `datetime`, `date` and `timedelta`, written in the Python that compiles.

Each works on the word that `packing.word_of_time` describes.
"""

from datetime import date, datetime, timedelta

from vertexflow.compiler.dialects import out_of_line
from vertexflow.compiler.packing import EPOCH

SECOND = 10**6  # in microseconds, as are these
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH_DAY = EPOCH.toordinal()
_LAST_DAY = date.max.toordinal()
_DAYS_IN_ERA = 146_097  # of 400 years, after which the calendar repeats
_DAYS_BEFORE_FIRST = 305  # from the 1st of March of the year 0 to the day before the ordinal 1


# The compiler supplies these.


def word(time: date | timedelta) -> int:
    """Returns the word that holds a datetime, a date or a timedelta."""
    raise NotImplementedError


def as_datetime(word: int) -> datetime:
    raise NotImplementedError


def as_date(word: int) -> date:
    raise NotImplementedError


def as_timedelta(word: int) -> timedelta:
    raise NotImplementedError


def microseconds(moment: datetime) -> int:
    """Returns the microseconds from the start of 1970 to a datetime."""
    return word(moment) >> 1


def comparable(a: datetime, b: datetime) -> int:
    """Returns the word of the first, and raises if only one of them has a time zone."""
    if (word(a) ^ word(b)) & 1:
        raise TypeError("can't compare or subtract offset-naive and offset-aware datetimes")
    return word(a)


def day_of(ordinal: int) -> date:
    """Returns the date with this ordinal, and raises if there is none."""
    if not 1 <= ordinal <= _LAST_DAY:
        raise OverflowError("date value out of range")
    return as_date(ordinal)


def from_ordinal(ordinal: int) -> date:
    """Returns `date.fromordinal(ordinal)`, which raises another error than arithmetic does."""
    if not 1 <= ordinal <= _LAST_DAY:
        raise ValueError("the ordinal is out of range")
    return as_date(ordinal)


def date_of(moment: datetime) -> date:
    return day_of(microseconds(moment) // DAY + _EPOCH_DAY)


def later(moment: datetime, shift: int) -> datetime:
    """Returns the datetime so many microseconds on."""
    result = as_datetime(word(moment) + 2 * shift)
    date_of(result)  # which raises beyond the year 9999
    return result


@out_of_line
def calendar(day: date) -> tuple[int, int, int]:
    """Returns a date's year, month and day. It counts years from March, so that a leap day is the last of its year."""
    era, day_of_era = divmod(word(day) + _DAYS_BEFORE_FIRST, _DAYS_IN_ERA)
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // (_DAYS_IN_ERA - 1)) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    month = (5 * day_of_year + 2) // 153
    return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day_of_year - (153 * month + 2) // 5 + 1


def new_date(year: int, month: int, day: int) -> date:
    if 1 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= 31:
        years = year - (month < 3)
        days = 365 * years + years // 4 - years // 100 + years // 400 + (153 * ((month + 9) % 12) + 2) // 5
        result = as_date(days + day - 1 - _DAYS_BEFORE_FIRST)
        if calendar(result)[2] == day:
            return result
    raise ValueError("the year, the month or the day is out of range")


def new_datetime(
    year: int, month: int, day: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0
) -> datetime:
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= microsecond < SECOND):
        raise ValueError("the hour, the minute, the second or the microsecond is out of range")
    days = word(new_date(year, month, day)) - _EPOCH_DAY
    return as_datetime(2 * (days * DAY + hour * HOUR + minute * MINUTE + second * SECOND + microsecond))


def new_timedelta(
    days: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    milliseconds: float = 0,
    minutes: float = 0,
    hours: float = 0,
    weeks: float = 0,
) -> timedelta:
    """Adds the parts from the smallest up, and rounds what they leave of a microsecond to even, as Python does."""
    total = _with_part(_with_part((0, 0.0), microseconds, 1), milliseconds, 1000)
    total = _with_part(_with_part(_with_part(total, seconds, SECOND), minutes, MINUTE), hours, HOUR)
    whole, rest = _with_part(_with_part(total, days, DAY), weeks, 7 * DAY)
    is_tie = abs(rest) % 1 == 0.5
    return as_timedelta(whole + (round(rest + whole % 2) - whole % 2 if is_tie else round(rest)))


def _with_part(total: tuple[int, float], count: float, unit: int) -> tuple[int, float]:
    """Adds `count` units to a total, which is a pair of whole microseconds and a sum of fractions of one."""
    units = int(count)
    fraction = float(count - units) * unit
    return total[0] + units * unit + int(fraction), total[1] + (fraction - int(fraction))


def divided(duration: timedelta, count: int) -> timedelta:
    """Returns `duration / count`, rounded to even."""
    quotient, rest = divmod(word(duration), count)
    left = count - rest  # which has the sign of the count, as the rest does
    is_past_half = rest > left if count > 0 else rest < left
    return as_timedelta(quotient + (is_past_half or (rest == left and quotient % 2 == 1)))
