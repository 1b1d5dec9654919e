import polars as pl
import pytest

from spanflow import SpanflowError
from spanflow.qa_model.data.fingerprints import fingerprints, merge_fingerprints, stable_hash, were_seen
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.split import SPLITS
from spanflow.qa_model.settings import IngestSettings
from tests.support.data import article, sample_articles, write_squad


def split(folder, articles, test=()):
    folder.mkdir()
    write_squad(folder / "data.json", articles)
    write_squad(folder / "test.json", test)
    files = [("data.json", folder / "data.json")], [("test.json", folder / "test.json")] if test else []
    counts = ingest(*files, IngestSettings(), folder)
    return {each.id: side for side in SPLITS for each in QuestionSet.read(folder / side).questions}, counts


@pytest.mark.parametrize("title", [lambda n: f"Part {n // 2}", lambda n: "export", lambda n: None])
def test_nothing_changes_sides_as_the_data_grows(tmp_path, title):
    articles = [article(number) | {"title": title(number)} for number in range(200)]
    before, _ = split(tmp_path / "before", articles[:100])
    after, _ = split(tmp_path / "after", articles[::-1])
    assert set(before.values()) == set(SPLITS) and len(after) == 400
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


def test_earlier_data_is_mixed_in_on_its_own_sides_and_never_into_the_test_set(tmp_path):
    earlier, _ = split(tmp_path / "earlier", map(article, range(1000, 1400)))
    alone, _ = split(tmp_path / "own", map(article, range(100)))
    own, old = ([(name, tmp_path / name / "data.json")] for name in ("own", "earlier"))
    copies = [article(number) | {"title": f"Copy {number}"} for number in range(100)]
    for each in copies:
        each["paragraphs"][0]["context"] += " "
    write_squad(tmp_path / "copies.json", copies)
    counts = ingest(own, [], IngestSettings(mix=2), tmp_path, [*old, ("copies", tmp_path / "copies.json")])
    mixed = [(each.id, side) for side in SPLITS for each in QuestionSet.read(tmp_path / side).questions]
    added = set(mixed) - set(alone.items())
    assert len(mixed) == 200 + len(added) and added <= earlier.items() and "test" not in dict(added).values()
    assert counts["mixed_in_questions"] == len(added) == 2 * (200 - counts["test_questions"])


def test_a_sample_of_a_set_is_read_whole_passages_first_and_barely_changes_as_it_grows(tmp_path):
    questions = [Question(str(n), f"Passage {n // 2}", "Who?", []) for n in range(10_000)]
    QuestionSet(questions).write(tmp_path / "more")
    QuestionSet(questions[:9_000]).write(tmp_path / "fewer")
    more, fewer = (QuestionSet.read(tmp_path / name, 100).questions for name in ("more", "fewer"))
    assert more == [questions[int(each.id)] for each in more] and len({each.context for each in more}) == 50
    assert len({each.id for each in more} & {each.id for each in fewer}) > 75


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(SpanflowError, match="too small to split: its 2 distinct"):
        split(tmp_path / "a", [article(1), article(2)])


def test_fingerprints_know_copies_and_excerpts_but_not_strangers():
    texts = [each["paragraphs"][0]["context"] for each in sample_articles()]
    seen = merge_fingerprints([fingerprints(text) for text in texts[:50]] + [fingerprints(" ".join(texts[50:60]))])
    asked = [texts[0].upper(), texts[1].replace(" the ", " a ", 1), " ".join(texts[52:56]), *texts[60:], "?"]
    assert were_seen([fingerprints(text) for text in asked], seen).tolist() == [True] * 3 + [False] * 41


def test_the_hashes_that_splits_and_bundles_rest_on_are_frozen():
    assert stable_hash("abc") == 0xBA7816BF8F01 / 2**48
    assert fingerprints("One two, three four five.").tolist() == [1385815087696726901, 16757388472137521689]
