"""Reading SQuAD and MRQA, where a paragraph holds its questions. A broken paragraph loses only its own questions."""

from collections.abc import Iterator
from typing import Any

from spanflow.qa_model.data.formats.columns import folded
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row


def article_rows(place: str, article: dict[str, Any]) -> Iterator[Row]:
    for index, paragraph in enumerate(article["paragraphs"]):
        yield from paragraph_rows(f"{place}.paragraphs[{index}]", paragraph, _document_name(article))


def paragraph_rows(place: str, paragraph: Any, document: Any = None) -> Iterator[Row]:
    """A Row for each question. `document` is the article's name, used if the paragraph has none of its own."""
    if not isinstance(paragraph, dict) or not isinstance(paragraph.get("qas"), list):
        yield Row(place, problem="the paragraph has no list named 'qas'")
        return
    if _document_name(paragraph) is not None:
        document = _document_name(paragraph)
    for index, qa in enumerate(paragraph["qas"]):
        qa_place = f"{place}.qas[{index}]"
        try:
            fields = _fields_by_role(qa, paragraph["context"])
        except KeyError as error:
            yield _broken_row(qa_place, qa, paragraph, problem=f"it has no {error}")
        except (AttributeError, TypeError, ValueError):
            yield _broken_row(qa_place, qa, paragraph, problem="it is not shaped like a SQuAD or MRQA question")
        else:
            yield to_row(qa_place, fields | {"document": document})


def hub_mrqa_rows(place: str, record: dict[str, Any]) -> Iterator[Row]:
    """Read MRQA as the Hugging Face hub has it: a record for each question, with dicts of lists for lists of dicts."""
    try:
        columns = record["detected_answers"]
        detected_answers = []
        for text, spans in zip(columns["text"], columns["char_spans"]):
            detected_answers.append({"text": text, "char_spans": list(zip(spans["start"], spans["end"]))})
        qa = record | {"detected_answers": detected_answers}
        yield to_row(place, _fields_by_role(qa, record["context"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        yield _broken_row(place, qa=record, paragraph=record, problem="it is not shaped like an MRQA question")


def _fields_by_role(qa: dict[str, Any], context: str) -> dict[str, Any]:
    fields = {
        "id": _question_id(qa),
        "question": qa["question"],
        "context": context,
        "answer": qa.get("answers"),
        "impossible": qa.get("is_impossible"),
    }
    if qa.get("detected_answers"):
        fields["answer"] = _mrqa_answers(qa, context)
    return fields


def _mrqa_answers(qa: dict[str, Any], context: str) -> list[dict[str, Any]]:
    """Each detected answer at its first span, then the other accepted answers."""
    answers = []
    for detected in qa["detected_answers"]:
        for start, last in detected["char_spans"][:1]:  # MRQA's spans include their last character
            in_passage = context[start : last + 1]
            text = detected.get("text", in_passage)
            if folded(text) == folded(in_passage):
                text = in_passage
            answers.append({"text": text, "start": start})
    detected_texts = {answer["text"] for answer in answers}
    accepted_texts = dict.fromkeys(qa.get("answers") or ())
    return answers + [{"text": text} for text in accepted_texts if text not in detected_texts]


def _broken_row(place: str, qa: Any, paragraph: dict[str, Any], problem: str) -> Row:
    """A Row with a `problem`. It keeps its id, and can still be answered if only its label is at fault."""
    if not isinstance(qa, dict):
        qa = {}
    row = to_row(place, {"id": _question_id(qa), "question": qa.get("question"), "context": paragraph.get("context")})
    passages = (row.context,) if row.question and row.context else ()
    return row._replace(problem=problem, passages=passages)


def _question_id(qa: dict[str, Any]) -> Any:
    return qa.get("qid", qa.get("id"))


def _document_name(article_or_paragraph: dict[str, Any]) -> Any:
    return article_or_paragraph.get("document_id", article_or_paragraph.get("title"))
