"""Time and memory as the data grows: ten times the questions, and documents of up to a megabyte."""

import json
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import spanflow_jobs
from measurements import Figures, Ledger, table

from spanflow import Reader
from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.formats.rows import open_bytes

_WORD = re.compile(r"[A-Za-z]+")
_STEPS = {"train.max_steps": 20, "train.validation_questions": 200, "model.int8": False}


def multiply(squad: Path, times: int, out: Path) -> Figures:
    """Each copy swaps every word for one as long and about as common, so offsets hold and no passage is a near copy."""
    with open_bytes(squad) as file:
        articles = json.load(file)["data"]
    by_length = defaultdict(list)
    for word, _ in Counter(
        _WORD.findall(" ".join(p["context"] for a in articles for p in a["paragraphs"]))
    ).most_common():
        by_length[len(word)].append(word)

    def copy(article: dict, number: int, swaps: dict[str, str]) -> dict:
        def swapped(text: str) -> str:
            return _WORD.sub(lambda word: swaps.get(word[0], word[0]), text)

        paragraphs = []
        for paragraph in article["paragraphs"]:
            context, qas = swapped(paragraph["context"]), []
            for each in paragraph["qas"]:
                answers = [a | {"text": context[a["answer_start"] :][: len(a["text"])]} for a in each["answers"]]
                qas.append({"id": f"{each['id']}-{number}", "question": swapped(each["question"]), "answers": answers})
            paragraphs.append({"context": context, "qas": qas})
        return {"title": f"{article['title']} {number}", "paragraphs": paragraphs}

    data = []
    for number in range(times):
        groups = [words[at : at + times] for words in by_length.values() for at in range(0, len(words), times)]
        swaps = {word: group[(at + number) % len(group)] for group in groups for at, word in enumerate(group)}
        data += [copy(article, number, swaps) for article in articles]
    out.write_text(json.dumps({"data": data}))
    return {}


def read_document(bundle: Path, squad: Path, characters: int) -> Figures:
    questions = check([(squad.name, squad)]).kept
    document = " ".join(questions.passages()[0])[:characters]
    return {"score": Reader.load(bundle).answer(questions.texts[0], document).score}


def scale(ledger: Ledger, train: Path, dev: Path, bundle: Path) -> str:
    rows = []
    for times in (1, 10):
        data, folder = ledger.folder / f"squad-{times}.json", ledger.folder / f"scale-{times}"
        ledger.measure(f"multiply-{times}", multiply, train, times, data)
        prepared = ledger.measure(f"scale-prepare-{times}", spanflow_jobs.prepare, data, None, folder)
        shutil.rmtree(folder / "out", ignore_errors=True)
        trained = ledger.measure(f"scale-train-{times}", spanflow_jobs.train, folder, _STEPS, folder / "out")
        rows.append([f"{times}x", f"{prepared['seconds']:.1f}", f"{prepared['peak']:.2f}", f"{trained['peak']:.2f}"])
    sizes = [
        (size, ledger.measure(f"document-{size}", read_document, bundle, dev, size * 1000)) for size in (250, 500, 1000)
    ]
    documents = [[f"{size:,} kB", f"{each['seconds']:.1f}", f"{each['peak']:.2f}"] for size, each in sizes]
    return "\n\n".join(
        [
            table(["SQuAD train", "Seconds to prepare", "Peak GB preparing", "Peak GB training"], rows),
            table(["One question of a document", "Seconds", "Peak GB"], documents),
        ]
    )
