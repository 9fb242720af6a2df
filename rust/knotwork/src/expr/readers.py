from datetime import date, datetime, timedelta
from math import exp, inf, isnan, nan  # noqa: F401
from numbers import Number


def _cells(row, width):
    """Return a reader of a mapping by name, or of a sequence by position."""
    named = hasattr(row, "keys")
    if not named and len(row) != width:
        raise ValueError(f"the row has {len(row)} values, but the model has {width} columns")

    def cell(position, name, read, *options, required=False):
        if named and name not in row.keys():  # noqa: SIM118
            raise ValueError(f"the row lacks the column {name!r}")
        value = row[name if named else position]
        if value is None or type(value).__name__ == "NAType" or value != value:
            if required:
                raise ValueError(f"column {name!r} has a missing value; fill it in")
            return None if read is _level else nan
        try:
            return read(value, *options)
        except (TypeError, ValueError) as error:
            shown = repr(value) if isinstance(value, str) else value
            raise ValueError(f"column {name!r} has {shown}; {error}") from None

    return cell


def _number(value):
    if not -inf < float(value) < inf:
        raise ValueError("values must be finite")
    return float(value)


def _level(value, numbered):
    """Return the label of a level. A number finds the level that spells it."""
    if isinstance(value, Number) and not isinstance(value, bool):
        return numbered.get(_number(value), str(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _seconds(value):
    """Return a duration, or the time since 1970, in seconds. A date without a zone is in UTC."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if hasattr(value, "dtype") and value.dtype.kind in "Mm":
        whole = value.astype(value.dtype.kind + "8[s]")
        return int(whole.astype("i8")) + int((value - whole).astype("m8[ns]").astype("i8")) / 1e9
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        offset = value.utcoffset() or timedelta()
        value = value.replace(tzinfo=None) - datetime(1970, 1, 1) - offset
    elif isinstance(value, date):
        value = value - date(1970, 1, 1)
    if isinstance(value, timedelta):
        return value.days * 86400 + value.seconds + value.microseconds / 1e6
    return _number(value)
