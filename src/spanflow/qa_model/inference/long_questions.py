"""Putting a long question into the order that a model reads best."""

import re

# A full stop does not end a sentence after what looks like an abbreviation: "St.", "Prof.", "J." or "e.g.".
_ABBREVIATION = r"\b(?:[A-Z][a-z]{1,3}|[^\W\d])\."
_SENTENCE = re.compile(rf"(?>{_ABBREVIATION}|.)+?(?:[.!?][\"')’”]*(?=\s)|[。！？؟]|$)", re.MULTILINE)
_ASKS = re.compile(r"[?？؟][!\"')’”]*$")


def asking_first(question: str) -> str:
    """Move the sentences that end in a question mark to the front. Nothing is left out.

    Models learn from questions of one sentence, and take the first words for what is asked. After a long preamble they
    miss it, while the same words after the question do them little harm.
    """
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(question)]
    asking = [sentence for sentence in sentences if _ASKS.search(sentence)]
    if not asking:
        return question
    return " ".join(asking + [sentence for sentence in sentences if not _ASKS.search(sentence)])
