import polars as pl
import pytest

from spanflow import SpanflowError
from spanflow.qa_model.data.fingerprints import fingerprints, pooled, stable_hash, were_seen
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.split import SIDES
from spanflow.qa_model.settings import IngestSettings
from tests.support.data import article, sample_articles, write_squad


def split(folder, articles, test=()):
    folder.mkdir()
    write_squad(folder / "data.json", articles)
    write_squad(folder / "test.json", test)
    files = [("data.json", folder / "data.json")], [("test.json", folder / "test.json")] if test else []
    counts = ingest(*files, IngestSettings(), folder)
    return {each.id: side for side in SIDES for each in QuestionSet.read(folder / side).questions}, counts


@pytest.mark.parametrize("title", [lambda n: f"Part {n // 2}", lambda n: "export", lambda n: None])
def test_nothing_changes_sides_as_the_data_grows(tmp_path, title):
    articles = [article(number) | {"title": title(number)} for number in range(200)]
    before, _ = split(tmp_path / "before", articles[:100])
    after, _ = split(tmp_path / "after", articles[::-1])
    assert set(before.values()) == set(SIDES) and len(after) == 400
    assert before.items() <= after.items()


def test_a_document_stays_on_one_side(tmp_path):
    sides, _ = split(tmp_path / "a", [article(number) | {"title": f"Part {number // 4}"} for number in range(200)])
    assert all(sides[f"{number}-0"] == sides[f"{number // 4 * 4}-1"] for number in range(200))


def test_test_passages_and_their_near_copies_leave_training(tmp_path):
    test = sample_articles()[:10]
    for each in test:
        each["paragraphs"][0]["context"] += " Edited later."
    _, counts = split(tmp_path / "a", sample_articles(), test)
    assert (counts["test_questions"], counts["removed_as_test_copies"]) == (30, 30)
    assert counts["train_questions"] + counts["validation_questions"] == 270
    assert pl.read_parquet(tmp_path / "a/rejected.parquet")["id"][0] == "sample-001"


def test_a_document_leaves_training_if_a_test_passage_is_cut_from_it(tmp_path):
    whole = sample_articles()[0]
    whole["paragraphs"][0]["context"] += " ".join(each["paragraphs"][0]["context"] for each in sample_articles()[3:9])
    excerpt = article(0)
    excerpt["paragraphs"][0]["context"] = " ".join(each["paragraphs"][0]["context"] for each in sample_articles()[4:6])
    _, counts = split(tmp_path / "a", [whole, *sample_articles()[10:]], [excerpt])
    assert counts["removed_as_test_copies"] == 3


def test_testing_on_the_training_data_is_refused(tmp_path):
    with pytest.raises(SpanflowError, match="300 of the 300 training questions are on passages of the test set"):
        split(tmp_path / "a", sample_articles(), sample_articles())


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(SpanflowError, match="too small to split: its 2 distinct"):
        split(tmp_path / "a", [article(1), article(2)])


def test_fingerprints_know_copies_and_excerpts_but_not_strangers():
    texts = [each["paragraphs"][0]["context"] for each in sample_articles()]
    seen = pooled([fingerprints(text) for text in texts[:50]] + [fingerprints(" ".join(texts[50:60]))])
    asked = [texts[0].upper(), texts[1].replace(" the ", " a ", 1), " ".join(texts[52:56]), *texts[60:], "?"]
    assert were_seen([fingerprints(text) for text in asked], seen).tolist() == [True] * 3 + [False] * 41


def test_the_hashes_that_splits_and_bundles_rest_on_are_frozen():
    assert stable_hash("abc") == 0xBA7816BF8F01 / 2**48
    assert fingerprints("One two, three four five.").tolist() == [1385815087696726901, 16757388472137521689]
