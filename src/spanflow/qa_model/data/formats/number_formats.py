"""Showing a cell's number as its format code says, such as 0.25 with "0%" as "25%".

Numbers, percentages, amounts of money, dates and times are shown as in an English locale. A number with any other kind
of format is shown without it.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

from spanflow.qa_model.data.formats.values import ShownNumber

# The formats that a workbook uses without spelling them out. Those that follow the reader's locale are ISO's here.
BUILT_IN_FORMATS = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"},
    **{5: "$#,##0;($#,##0)", 6: "$#,##0;($#,##0)", 7: "$#,##0.00;($#,##0.00)", 8: "$#,##0.00;($#,##0.00)"},
    **{37: "#,##0;(#,##0)", 38: "#,##0;(#,##0)", 39: "#,##0.00;(#,##0.00)", 40: "#,##0.00;(#,##0.00)"},
    **{14: "yyyy-mm-dd", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 22: "yyyy-mm-dd hh:mm:ss"},
    **{18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 45: "mm:ss"},
}
_TOKEN = re.compile(
    r'"[^"]*"?|\[[^\]]*\]?|[\\_*].|General|AM/PM|y+|m+|d+|h+|s+|e[-+]|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+|.',
    re.IGNORECASE | re.DOTALL,
)
_DIGITS = re.compile(r"\.?[#0?]")
_DATE_PART = re.compile(r"[ymdhs]+|am/pm", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"\[(?:[<>=]|[hms]+\])|e[-+]", re.IGNORECASE)  # conditions, elapsed time and exponents
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def shown_number(value: str, code: str, counts_from_1904: bool = False) -> str:
    """The number as the cell shows it. `counts_from_1904` is for a workbook whose dates do."""
    plain = value
    with suppress(ArithmeticError, ValueError):
        number = Decimal(f"{float(value):.15g}")  # Excel keeps 15 digits
        plain = f"{number:f}"
        if code == "General":
            return plain
        tokens, sign = _section(code, number)
        if any(map(_UNSUPPORTED.match, tokens)):
            return plain
        if any(map(_DATE_PART.fullmatch, tokens)):
            moment = _moment(number, counts_from_1904)
            return _shown(_show_date(moment, tokens), plain=moment.isoformat(" ").removesuffix(" 00:00:00"))
        text = sign + _show_number(abs(number), tokens).strip()
        return text if "%" in tokens else _shown(text, plain)  # the 1 behind "100%" is another number
    return plain


def _shown(text: str, plain: str) -> ShownNumber:
    shown = ShownNumber(text)
    shown.plain = plain
    return shown


def _section(code: str, number: Decimal) -> tuple[list[str], str]:
    """The tokens of the part of the code that is for this number, and the sign to put before it.

    A code can have parts for positive numbers, negative ones and zero, in that order.
    """
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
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


def _moment(days: Decimal, counts_from_1904: bool) -> datetime:
    epoch = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 30)
    if days < 60 and not counts_from_1904:  # Excel takes 1900 for a leap year
        days += 1
    return epoch + timedelta(seconds=round(days * 86400))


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
