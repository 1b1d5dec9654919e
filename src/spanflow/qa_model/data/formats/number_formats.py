"""Showing a cell's number as its format code says, such as 0.25 with "0%" as "25%".

Numbers, percentages, amounts of money, dates and times are shown as in an English locale. A number with any other kind
of format is shown without it.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Any

from spanflow.qa_model.data.formats.values import ShownNumber

# Excel shows these two in the reader's own locale, which a file does not record.
_LOCAL_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm:ss"}
_TOKEN = re.compile(
    r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|General|AM/PM|y+|m+|d+|h+|s+|e[-+]|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+|.',
    re.IGNORECASE | re.DOTALL,
)
_DIGITS = re.compile(r"\.?[#0?]")
_DATE_PART = re.compile(r"[ymdhs]+|am/pm", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"\[(?:[<>=]|[hms]+\])|e[-+]", re.IGNORECASE)  # conditions, elapsed time and exponents
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def shown_value(value: Any, code: str) -> str:
    """A number, a date, a time or a truth value, as a cell with this format code shows it."""
    if isinstance(value, bool):
        return str(value).upper()
    plain = str(value).removesuffix(" 00:00:00")
    with suppress(ArithmeticError, ValueError):
        if isinstance(value, date | time):
            return _shown(_show_date(_as_datetime(value), _sections(_LOCAL_FORMATS.get(code, code))[0]), plain)
        if isinstance(value, int | float):
            number = Decimal(f"{value:.15g}") if isinstance(value, float) else Decimal(value)  # Excel keeps 15 digits
            plain = f"{number:f}"
            tokens, sign = _section_for(number, _sections(code))
            text = sign + _show_number(abs(number), tokens).strip()
            return text if "%" in tokens else _shown(text, plain)  # the 1 behind "100%" is another number
    return plain


def _shown(text: str, plain: str) -> ShownNumber:
    shown = ShownNumber(text)
    shown.plain = plain
    return shown


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    """The tokens of each part of the code. It can have parts for positive numbers, negative ones and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if _UNSUPPORTED.match(token):
            raise ValueError(code)
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section_for(number: Decimal, sections: list[list[str]]) -> tuple[list[str], str]:
    """The tokens that are for this number, and the sign to put before it."""
    if number < 0:
        return (sections[1], "") if len(sections) > 1 else (sections[0], "-")
    if number == 0 and len(sections) > 2 and any("0" in token for token in sections[2]):
        return sections[2], ""
    return sections[0], ""


def _show_number(number: Decimal, tokens: list[str]) -> str:
    patterns = [token for token in tokens if _DIGITS.match(token) or token.lower() == "general"]
    if len(patterns) != 1:
        raise ValueError("text, a fraction, or digits in groups")
    pattern = patterns[0]
    number *= 100 ** tokens.count("%")
    digits = f"{number:f}" if pattern.lower() == "general" else _show_digits(number, pattern)
    return "".join(digits if token == pattern else _literal(token) for token in tokens)


def _show_digits(number: Decimal, pattern: str) -> str:
    """Fill a pattern such as "#,##0.00". Each comma at its end stands for a thousand."""
    trimmed = pattern.rstrip(",")
    number /= 1000 ** (len(pattern) - len(trimmed))
    whole_pattern, _, fraction_pattern = trimmed.partition(".")
    rounded = number.quantize(Decimal(10) ** -len(fraction_pattern), ROUND_HALF_UP)
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_pattern.count("0"))
    if "," in whole_pattern and whole:
        whole = f"{int(whole):,}"
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    return f"{whole}.{fraction}" if fraction else whole or "0"


def _as_datetime(value: date | time) -> datetime:
    if isinstance(value, time):
        return datetime.combine(date(1900, 1, 1), value)
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _show_date(moment: datetime, tokens: list[str]) -> str:
    parts = [token.lower() for token in tokens if _DATE_PART.fullmatch(token)]
    month = _MONTHS.split()[moment.month - 1]
    day = _DAYS.split()[moment.weekday()]
    names = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    names |= {"yy": f"{moment:%y}", "am/pm": "AM" if moment.hour < 12 else "PM"}
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in parts else moment.hour
    numbers = {"y": moment.year, "m": moment.month, "d": moment.day, "h": hour, "s": moment.second}

    texts = []
    for before, part, after in zip([" ", *parts], parts, [*parts[1:], " "]):
        is_minute = part[0] == "m" and (before[0] == "h" or after[0] == "s")
        value = moment.minute if is_minute else numbers.get(part[0])
        texts.append(names.get(part) or str(value).zfill(len(part)))
    remaining = iter(texts)
    return "".join(next(remaining) if _DATE_PART.fullmatch(token) else _literal(token) for token in tokens).strip()


def _literal(token: str) -> str:
    """What a token that is not a part of the number shows. Padding, colours and locales show nothing."""
    if token.startswith('"'):
        return token.strip('"')
    if token.startswith("\\"):
        return token[1:]
    if token.startswith("[$"):  # a currency and its locale, such as [$€-407]
        return token[2:-1].partition("-")[0]
    return "" if token.startswith(("[", "_", "*")) else token
