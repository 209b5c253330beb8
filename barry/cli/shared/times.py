"""A time in the past, as people type it."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta

import asyncclick as click

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_LAST_YEAR = 5000


class PastTime(click.ParamType[float]):
    """Gives seconds since 1970. A date or a time with no offset is in the machine's zone."""

    name = "when"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = value.strip()
        if age := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text):
            return max(time.time() - float(age[1]) * _SECONDS_IN[age[2]], 0)
        if text in _DAYS_AGO:
            text = (date.today() - timedelta(days=_DAYS_AGO[text])).isoformat()
        with suppress(ValueError, OverflowError):
            if (moment := datetime.fromisoformat(text)).year <= _LAST_YEAR:
                return max(moment.timestamp(), 0)
        raise click.BadParameter(f"`{value}` is not an age such as `12h`, `yesterday`, or a time: 2027-03-14T09:00.")
