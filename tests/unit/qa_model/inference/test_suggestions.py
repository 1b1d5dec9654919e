"""The choice of questions to label, and the test set that their labels lead to."""

import random
from statistics import fmean, median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.split_record import SPLITS, SplitRecord
from spanflow.qa_model.data.traffic import key_of
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import Answer
from spanflow.qa_model.inference.suggestions import choose
from spanflow.qa_model.settings import IngestSettings
from tests.support.data import write_lines


class Scores:
    """Stands for a model whose score is written at the end of each question."""

    def __init__(self, reverse=False):
        self.reverse = reverse

    def refusals(self, questions):
        return [None] * len(questions)

    def answer_many(self, questions, contexts):
        return [Answer("w", 0, 1, abs(self.reverse - score(question))) for question in questions]


def score(question):
    return float(question.split()[-1])


def pool(seed, passages=300, size=600, documents=None):
    rng = random.Random(seed)
    texts = [" ".join(f"w{rng.randrange(5000)}" for _ in range(20)) for _ in range(passages)]
    rows = []
    for place in range(size):
        number = rng.randrange(passages)
        document = f"Manual {number % documents}" if documents else None
        rows.append(Row(str(place), question=f"Which? {rng.random()}", document=document, passages=(texts[number],)))
    return rows


def label(row, chosen_as=None):
    passage = row.passages[0]
    marks = {"chosen_as": chosen_as, "document_id": row.document}
    return {"question": row.question, "context": passage, "answer": passage.split()[3], **marks}


def ingested(folder, *labels, earlier=None, test=None, **changes):
    """Ingest a file for each list of labels. Return the questions of each split, and the record."""

    def file(name, rows):
        write_lines(folder / f"{name}.jsonl", rows)
        return f"{name}.jsonl", folder / f"{name}.jsonl"

    folder.mkdir()
    data = [file(number, rows) for number, rows in enumerate(labels)]
    ingest(data, [file("test", test)] if test else [], IngestSettings(**changes), folder, learnt=earlier)
    splits = {split: QuestionSet.read(folder / split) for split in SPLITS}
    return splits, SplitRecord.load(folder / SPLITS_FILE)


def questions(suggestions, chosen_as):
    return [each.row.question for each in suggestions if each.chosen_as == chosen_as]


def test_the_share_to_train_on_is_spread_over_the_less_sure_half():
    rows = pool(0)
    scores = list(map(score, questions(choose(Scores(), rows, 200, SplitRecord()), "unsure")))
    assert len(scores) == 170
    assert max(scores) == pytest.approx(median(score(row.question) for row in rows), abs=0.05)
    assert fmean(scores) == pytest.approx(0.25, abs=0.04)


def test_the_share_to_test_on_does_not_depend_on_the_scores_and_any_first_rows_have_some():
    one, other = (choose(Scores(reverse), pool(1), 200, SplitRecord()) for reverse in (False, True))
    assert questions(one, "random") == questions(other, "random")
    assert [len(questions(one[:rows], "random")) for rows in (20, 100, 200)] == [3, 15, 30]


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([None, 2, 8, 60]), st.sampled_from(["auto", "passage", "document"]))
def test_no_chosen_label_is_tested_on_and_no_passage_moves(tmp_path_factory, seed, documents, split_by):
    folder = tmp_path_factory.mktemp("rounds")
    first = [label(row) for row in pool(seed + 1, size=60, documents=50)]
    rows = pool(seed, passages=100, size=300, documents=documents)
    first += [label(row._replace(document=None)) for row in rows[:30]]
    before, record = ingested(folder / "1", first, split_by=split_by)

    suggestions = choose(Scores(), rows[30:], 80, record)
    reviewed = [label(each.row, each.chosen_as) for each in suggestions]
    after, _ = ingested(folder / "2", first, reviewed, earlier=record, split_by=split_by)
    assert not set(after["test"].texts) & set(questions(suggestions, "unsure"))
    assert all(set(before[split].texts) <= set(after[split].texts) for split in SPLITS)
    if split_by != "document":
        assert set(after["test"].texts) >= set(questions(suggestions, "random"))
        assert sum(map(len, after.values())) == len(first) + len(reviewed), "no label is wasted"


def test_a_chosen_label_on_a_test_passage_is_left_out_and_does_not_move_the_passage(tmp_path):
    labels = [label(row) for row in pool(2, size=100)]
    before, record = ingested(tmp_path / "1", labels)
    chosen = label(Row("", question="Another?", passages=(before["test"].contexts[0],)), " Unsure")
    after, _ = ingested(tmp_path / "2", [*labels, chosen], earlier=record)
    assert {split: after[split].texts for split in SPLITS} == {split: before[split].texts for split in SPLITS}


def test_chosen_labels_alone_never_make_a_test_set(tmp_path):
    chosen = [label(row, "unsure") for row in pool(3, size=60)]
    with pytest.raises(SpanflowError, match="Review some rows whose chosen_as is 'random'"):
        ingested(tmp_path / "1", chosen)
    with pytest.raises(SpanflowError, match="60 of the test questions were chosen"):
        ingested(tmp_path / "2", [label(row) for row in pool(4, size=60)], test=chosen)


def test_the_record_knows_every_question_that_the_lineage_has_used(tmp_path):
    rows = pool(5, size=120)
    _, record = ingested(tmp_path / "1", [label(row) for row in rows[:50]])
    _, record = ingested(tmp_path / "2", [label(row) for row in rows[50:100]], earlier=record)
    known = [key_of(row.question.upper(), row.passages[0]) in record.questions for row in rows]
    assert known == [True] * 100 + [False] * 20
