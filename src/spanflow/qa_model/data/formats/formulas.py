"""Escaping text that a spreadsheet would run as a formula when it opens a CSV file, and undoing that."""

import re

_ACTIVE = r"""(\[{|!=+*/^&<>"（"""  # brackets, a link to another program or sheet, and operators
_CELL_REFERENCE = r"\s*+\$?(?:[A-Z]{1,3}|[a-z]{1,3})\$?\d++(?!\w)"
# After a sign or an @, a formula needs one of those two to do anything, so "-5%" and an id such as "-xK3" are left.
# Apostrophes may come first, so that text which already looks escaped is escaped again, and reads back the same.
_FORMULA = re.compile(rf"'*+\s*+(?:[=＝]|[-+@＋－＠](?:{_CELL_REFERENCE}|[^{_ACTIVE}]*+[{_ACTIVE}]))")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
