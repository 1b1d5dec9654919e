"""Time and memory as the data grows: ten times the questions, and documents of up to a megabyte."""

import json
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import spanflow_jobs
from measurements import Measurements, Metrics, markdown_table
from prepared_data import job_in, prepare

from spanflow import Reader
from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.formats.text_files import open_bytes

Article = dict[str, Any]  # in SQuAD's format
_WORD = re.compile(r"[A-Za-z]+")
_SHORT_TRAINING = {"train.max_steps": 20, "train.validation_questions": 200, "model.int8": False}


def scaling_tables(measurements: Measurements, *, train: Path, dev: Path, bundle: Path) -> str:
    return f"{_more_questions(measurements, train)}\n\n{_longer_documents(measurements, dev, bundle)}"


def _more_questions(measurements: Measurements, train: Path) -> str:
    rows = []
    for times in (1, 10):
        data = measurements.folder / f"squad-{times}.json"
        measurements.measure(f"multiply-{times}", multiply, train, times, data)
        folder = measurements.folder / f"scale-{times}"
        job = job_in(folder, overrides=_SHORT_TRAINING)
        prepared = measurements.measure(f"scale-prepare-{times}", prepare, job, data)
        shutil.rmtree(folder / "out", ignore_errors=True)
        trained = measurements.measure(f"scale-train-{times}", spanflow_jobs.train, job, folder / "out")
        rows.append([f"{times}x", f"{prepared['seconds']:.1f}", f"{prepared['peak']:.2f}", f"{trained['peak']:.2f}"])
    return markdown_table(["SQuAD train", "Seconds to prepare", "Peak GB preparing", "Peak GB training"], rows)


def _longer_documents(measurements: Measurements, dev: Path, bundle: Path) -> str:
    rows = []
    for kilobytes in (250, 500, 1000):
        result = measurements.measure(f"document-{kilobytes}", answer_from_document, bundle, dev, kilobytes * 1000)
        rows.append([f"{kilobytes:,} kB", f"{result['seconds']:.1f}", f"{result['peak']:.2f}"])
    return markdown_table(["One question of a document", "Seconds", "Peak GB"], rows)


def answer_from_document(bundle: Path, squad: Path, characters: int) -> Metrics:
    """Ask one question of a document of that length, made by joining passages."""
    questions = check([(squad.name, squad)]).kept
    passages, _ = questions.passages()
    document = " ".join(passages)[:characters]
    return {"score": Reader.load(bundle).answer(questions.texts[0], document).score}


def multiply(squad: Path, times: int, out: Path) -> Metrics:
    """Write a SQuAD file with `times` copies of each article.

    Each copy swaps every word for one as long and about as common, so offsets hold and no passage is a near duplicate.
    """
    with open_bytes(squad) as file:
        articles = json.load(file)["data"]
    groups = _interchangeable_words(articles, group_size=times)
    copies = []
    for number in range(times):
        swaps = {}
        for group in groups:
            for index, word in enumerate(group):
                swaps[word] = group[(index + number) % len(group)]
        copies += [_copy_article(article, number, swaps) for article in articles]
    out.write_text(json.dumps({"data": copies}))
    return {}


def _interchangeable_words(articles: list[Article], group_size: int) -> list[list[str]]:
    """Group the passages' words, so that those in a group have the same length and neighbouring frequencies."""
    counts: Counter[str] = Counter()
    for article in articles:
        for paragraph in article["paragraphs"]:
            counts.update(_WORD.findall(paragraph["context"]))
    by_length = defaultdict(list)
    for word, _ in counts.most_common():
        by_length[len(word)].append(word)
    groups = []
    for words in by_length.values():
        groups += [words[first : first + group_size] for first in range(0, len(words), group_size)]
    return groups


def _copy_article(article: Article, number: int, swaps: dict[str, str]) -> Article:
    def swap_words(text: str) -> str:
        return _WORD.sub(lambda match: swaps.get(match[0], match[0]), text)

    paragraphs = []
    for paragraph in article["paragraphs"]:
        context = swap_words(paragraph["context"])
        qas = []
        for qa in paragraph["qas"]:
            answers = []
            for answer in qa["answers"]:
                start = answer["answer_start"]
                answers.append(answer | {"text": context[start : start + len(answer["text"])]})
            qas.append({"id": f"{qa['id']}-{number}", "question": swap_words(qa["question"]), "answers": answers})
        paragraphs.append({"context": context, "qas": qas})
    return {"title": f"{article['title']} {number}", "paragraphs": paragraphs}
