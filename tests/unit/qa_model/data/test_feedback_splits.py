"""What ingest makes of feedback beside a team's own labels."""

import random

import polars as pl

from spanflow.qa_model.data.feedback import CONFIRMED, CORRECTED, VERDICT
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.split_record import SPLITS
from spanflow.qa_model.settings import IngestSettings
from tests.support.data import write_lines


def labels(seed, verdict=None):
    rng = random.Random(seed)
    passages = [" ".join(f"w{number}" for number in rng.sample(range(5000), 20)) for _ in range(60)]
    return [label(f"Which {row}?", passage, word=3, verdict=verdict) for row, passage in enumerate(passages)]


def label(question, passage, word, verdict):
    return {"id": verdict, "question": question, "context": passage, "answer": passage.split()[word], VERDICT: verdict}


def ingested(folder, rows):
    """The questions of each split, and the counts."""
    folder.mkdir()
    write_lines(folder / "data.jsonl", rows)
    counts = ingest([("data.jsonl", folder / "data.jsonl")], [], IngestSettings(), folder)
    return {split: QuestionSet.read(folder / split).questions for split in SPLITS}, counts


def test_feedback_on_new_passages_is_all_learnt_and_leaves_the_test_set_alone(tmp_path, caplog):
    before, _ = ingested(tmp_path / "1", labels(0))
    after, _ = ingested(tmp_path / "2", labels(0) + labels(1, CORRECTED) + labels(2, CONFIRMED))
    assert after["test"] == before["test"]
    assert sum(map(len, after.values())) == 180
    assert not caplog.text


def test_a_correction_is_learnt_in_place_of_a_label_and_changes_no_test_question(tmp_path):
    before, _ = ingested(tmp_path / "1", labels(0))
    tested, wrong, right, confirmed = before["test"][0], *before["train"][:3]
    feedback = [
        label(tested.text, tested.context, 5, CORRECTED),
        label(wrong.text.upper(), wrong.context, 5, CORRECTED),
        label(right.text, right.context, 3, CORRECTED),
        label(confirmed.text, confirmed.context, 5, CONFIRMED),
    ]
    after, counts = ingested(tmp_path / "2", labels(0) + feedback)
    assert after["test"] == before["test"]
    assert [question for question in before["train"] if question not in after["train"]] == [wrong]
    assert [each.answers for each in after["train"] if each.context == wrong.context] == [[feedback[1]["answer"]]]
    assert (counts["corrected_by_feedback"], counts["kept_out_of_test"]) == (1, 1)
    assert "removed_as_overlaps" not in counts
    assert len(pl.read_parquet(tmp_path / "2/rejected.parquet")) == 2


def test_feedback_alone_is_tested_on_with_a_warning(tmp_path, caplog):
    splits, _ = ingested(tmp_path / "1", labels(0, CORRECTED))
    assert splits["test"] and "the test set has feedback" in caplog.text
