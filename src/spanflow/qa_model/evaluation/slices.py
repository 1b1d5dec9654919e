"""The groups of questions on which scores are reported apart."""

from bisect import bisect_left

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.text import words

_ASKING = {
    **{word: word for word in ("what", "which", "who", "when", "where", "why", "how")},
    **dict.fromkeys(("whom", "whose"), "who"),
}
SLICES = {
    "question_type": [*dict.fromkeys(_ASKING.values()), "how many", "other"],
    "answer_length": ["no answer", "1 word", "2-3 words", "4-7 words", "8+ words"],
    "passage_length": ["up to 100 words", "101-150 words", "151-300 words", "301+ words"],
}


def question_type(question: str) -> str:
    said = words(question)
    for word, following in zip(said, [*said[1:], ""]):
        if word in _ASKING:
            return "how many" if word == "how" and following in ("many", "much") else _ASKING[word]
    return "other"


def slice_columns(questions: QuestionSet) -> dict[str, list[str]]:
    passages, passage_of = questions.passages()
    sizes = [SLICES["passage_length"][bisect_left([100, 150, 300], len(words(text)))] for text in passages]
    lengths = [max(len(words(answers[0])), 1) if answers else 0 for answers in questions.answers]
    return {
        "question_type": [question_type(text) for text in questions.texts],
        "answer_length": [SLICES["answer_length"][bisect_left([0, 1, 3, 7], length)] for length in lengths],
        "passage_length": [sizes[row] for row in passage_of],
    }
