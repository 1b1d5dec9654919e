"""SQuAD and MRQA, where a paragraph holds its questions. A broken paragraph costs only its own questions."""

from collections.abc import Iterator
from typing import Any

from spanflow.qa_model.data.formats.columns import folded
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row


def article_rows(place: str, article: dict[str, Any]) -> Iterator[Row]:
    document = article.get("document_id", article.get("title"))
    for at, paragraph in enumerate(article["paragraphs"]):
        yield from paragraph_rows(f"{place}.paragraphs[{at}]", paragraph, document)


def paragraph_rows(place: str, paragraph: Any, document: Any = None) -> Iterator[Row]:
    if not isinstance(paragraph, dict) or not isinstance(paragraph.get("qas"), list):
        yield Row(place, problem="the paragraph has no list named 'qas'")
        return
    if (own := paragraph.get("document_id", paragraph.get("title"))) is not None:
        document = own
    for at, entry in enumerate(paragraph["qas"]):
        within = f"{place}.qas[{at}]"
        try:
            fields = _fields(entry, paragraph["context"])
        except KeyError as error:
            yield _askable(within, entry, paragraph, f"it has no {error}")
        except (AttributeError, TypeError, ValueError):
            yield _askable(within, entry, paragraph, "it is not shaped like a SQuAD or MRQA question")
        else:
            yield to_row(within, fields | {"document": document})


def hub_mrqa_rows(place: str, record: dict[str, Any]) -> Iterator[Row]:
    """The hub's copy has a record for each question, and its lists of mappings turned into mappings of lists."""
    try:
        found = record["detected_answers"]
        spans = (list(zip(each["start"], each["end"])) for each in found["char_spans"])
        detected = [{"text": text, "char_spans": each} for text, each in zip(found["text"], spans)]
        yield to_row(place, _fields(record | {"detected_answers": detected}, record["context"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        yield _askable(place, record, record, "it is not shaped like an MRQA question")


def _askable(place: str, entry: Any, paragraph: dict[str, Any], problem: str) -> Row:
    """A broken entry keeps its id, and can still be asked if only its label is at fault."""
    own = entry if isinstance(entry, dict) else {}
    row = to_row(place, {"id": _id(own), "question": own.get("question"), "context": paragraph.get("context")})
    return row._replace(problem=problem, passages=(row.context,) if row.question and row.context else ())


def _id(entry: dict[str, Any]) -> Any:
    return entry.get("qid", entry.get("id"))


def _fields(entry: dict[str, Any], context: str) -> dict[str, Any]:
    return {
        "id": _id(entry),
        "question": entry["question"],
        "context": context,
        "answer": _mrqa_answers(entry, context) if entry.get("detected_answers") else entry.get("answers"),
        "impossible": entry.get("is_impossible"),
    }


def _mrqa_answers(entry: dict[str, Any], context: str) -> list[dict[str, Any]]:
    """Each detected answer at its first span, then the other accepted answers."""
    answers = []
    for detected in entry["detected_answers"]:
        for start, last in detected["char_spans"][:1]:
            spelt = context[start : last + 1]
            text = detected.get("text", spelt)
            answers.append({"text": spelt if folded(spelt) == folded(text) else text, "start": start})
    seen = {answer["text"] for answer in answers}
    return answers + [{"text": text} for text in dict.fromkeys(entry.get("answers") or ()) if text not in seen]
