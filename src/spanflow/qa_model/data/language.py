"""Telling whether a set of questions is in English, from how often it uses the language's commonest words."""

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.text import words

# Those that are also common in another language, such as "in", "a", "was", "of" and "is", are left out.
_ENGLISH_WORDS = frozenset({
    "about", "and", "any", "are", "been", "but", "can", "could", "did", "does", "from", "have", "his", "how", "if",
    "it", "its", "many", "much", "must", "not", "our", "she", "should", "that", "the", "their", "there", "these",
    "they", "this", "were", "what", "when", "where", "which", "who", "why", "with", "would", "you", "your",
})  # fmt: skip
_MIN_ENGLISH_WORDS = 0.03  # of a text's words; in English prose they are about 0.2
_MIN_WORDS_TO_JUDGE = 20
_MAX_FOREIGN_PASSAGES = 0.2


def is_english(questions: QuestionSet) -> bool:
    """Whether the questions, and all but a few of their passages, are in English."""
    passages = questions.distinct_passages()
    foreign_passages = sum(map(_is_foreign, passages))
    if foreign_passages > _MAX_FOREIGN_PASSAGES * len(passages):
        return False
    # Questions, and some passages, are too short to judge one at a time.
    return not (_is_foreign(" ".join(questions.texts)) or _is_foreign(" ".join(passages)))


def _is_foreign(text: str) -> bool:
    text_words = [word for word in words(text) if not word.isdecimal()]
    english_words = sum(word in _ENGLISH_WORDS for word in text_words)
    return len(text_words) >= _MIN_WORDS_TO_JUDGE and english_words < _MIN_ENGLISH_WORDS * len(text_words)
