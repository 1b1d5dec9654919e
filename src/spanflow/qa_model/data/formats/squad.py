"""SQuAD 1.1 and 2.0: articles hold paragraphs, which hold questions."""

from collections.abc import Iterator
from typing import Any

from spanflow.qa_model.data.formats.rows import Label, Row


def _list(holder: Any, name: str, place: str) -> list[Any]:
    if not isinstance(holder, dict) or not isinstance(holder.get(name), list):
        raise ValueError(f"{place} has no list named {name!r}, so it is not SQuAD JSON")
    return holder[name]


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def squad_rows(document: Any) -> Iterator[Row]:
    for a, article in enumerate(_list(document, "data", "the top level")):
        for p, paragraph in enumerate(_list(article, "paragraphs", f"data[{a}]")):
            within = f"data[{a}].paragraphs[{p}]"
            for q, entry in enumerate(_list(paragraph, "qas", within)):
                place = f"{within}.qas[{q}]"
                try:
                    labels = [] if entry.get("is_impossible") else entry.get("answers")
                    answers = None if labels is None else tuple(map(_label, labels))
                    source = _text(paragraph.get("document_id", article.get("title")))
                    yield Row(place, _text(entry.get("id")), entry["question"], paragraph["context"], answers, source)
                except KeyError as error:
                    yield Row(place, problem=f"it has no {error}")
                except (AttributeError, TypeError, ValueError):
                    yield Row(place, problem="it is not shaped like a SQuAD question")


def _label(answer: Any) -> Label:
    start = answer.get("answer_start")
    return Label(_text(answer["text"]) or "", None if start is None else int(start))
