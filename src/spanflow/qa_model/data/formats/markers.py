"""The words that people and data sets write in place of an answer, to say that there is none."""

import unicodedata

_IGNORED = str.maketrans("", "", " \t\r\n_.[]<>()")


def marker_key(text: str) -> str:
    """A form in which "No answer.", "NO_ANSWER" and "[no answer]" are the same."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_IGNORED) or text


APPENDED_MARKERS = ("ANSWERNOTFOUND", "CANNOTANSWER")  # SubjQA and QuAC end every passage with theirs
_CLEAR = (
    *APPENDED_MARKERS,
    *("no answer", "no-answer", "unanswerable", "not answerable", "impossible", "n/a"),
    *("not found", "not given", "not mentioned", "not stated", "not in passage", "not in the passage"),
)
_UNCLEAR = ("NA", "#N/A", "NaN", "none", "null", "nil", "unknown", "-", "--", "–", "—", "?")  # or "not labelled yet"

CLEAR_KEYS = frozenset(map(marker_key, _CLEAR))
USUAL_KEYS = CLEAR_KEYS | frozenset(map(marker_key, _UNCLEAR))


def without_appended_marker(passage: str, own_markers: frozenset[str]) -> str:
    """The passage without a marker that was added to its end so that unanswerable questions could point at it.

    A marker such as "unknown" can also be the last word of a sentence, so plain lower-case words are left.
    """
    text = passage.rstrip()
    for marker in (*APPENDED_MARKERS, *sorted(own_markers, key=len, reverse=True)):
        is_plain = marker.islower() and marker.replace(" ", "").isalpha()
        if text.endswith(marker) and not is_plain:
            before = text.removesuffix(marker)
            if marker in APPENDED_MARKERS or before[-1:].isspace():
                return before.rstrip()
    return passage
