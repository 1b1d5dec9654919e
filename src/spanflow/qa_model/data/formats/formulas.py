"""Escaping text that a spreadsheet would run as a formula when it opens a CSV file, and undoing that."""

import re

# After a sign or an @, a formula needs a bracket, a bar or an operator to do anything, so "-5%" and "-xK3" are left.
# Apostrophes may come first, so that text which already looks escaped is escaped again, and reads back the same.
_FORMULA = re.compile(r"""'*+\s*+(?:[=＝]|[-+@＋－＠][^(\[{|!=+*/^&<>"（]*+[(\[{|!=+*/^&<>"（])""")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
