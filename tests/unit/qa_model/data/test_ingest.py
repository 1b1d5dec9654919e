"""Splitting the data, keeping test passages out of training, and the fingerprints that recognise them."""

import polars as pl
import pytest

from spanflow import SpanflowError
from spanflow.qa_model.data.fingerprints import fingerprints, merge_fingerprints, stable_hash, were_seen
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.split import SPLITS
from spanflow.qa_model.files import folder_digests
from spanflow.qa_model.settings import IngestSettings
from tests.support.data import article, sample_articles, write_lines, write_squad


def squad_files(path, articles):
    write_squad(path, articles)
    return [(path.name, path)]


def read_splits(folder):
    """(id, split) for each question that was ingested into `folder`."""
    pairs = []
    for split in SPLITS:
        pairs += [(question.id, split) for question in QuestionSet.read(folder / split).questions]
    return pairs


def run_ingest(folder, articles, test_articles=()):
    """Ingest into a new `folder`, and return the split of each question id and the counts."""
    folder.mkdir()
    data = squad_files(folder / "data.json", articles)
    test_data = squad_files(folder / "test.json", test_articles) if test_articles else []
    counts = ingest(data, test_data, IngestSettings(), folder)
    return dict(read_splits(folder)), counts


def sample_passages():
    return [document["paragraphs"][0]["context"] for document in sample_articles()]


@pytest.mark.parametrize(
    "title_of",
    [lambda number: f"Part {number // 2}", lambda _: "export", lambda _: None],
    ids=["many titles", "one title", "no title"],
)
def test_no_question_changes_split_as_the_data_grows(tmp_path, title_of):
    articles = [article(number) | {"title": title_of(number)} for number in range(200)]
    before, _ = run_ingest(tmp_path / "before", articles[:100])
    after, _ = run_ingest(tmp_path / "after", articles[::-1])
    assert set(before.values()) == set(SPLITS)
    assert len(after) == 400
    assert before.items() <= after.items()


def test_a_document_stays_in_one_split(tmp_path):
    articles = [article(number) | {"title": f"Part {number // 4}"} for number in range(200)]
    split_of, _ = run_ingest(tmp_path / "out", articles)
    for number in range(200):
        first_of_document = number // 4 * 4
        assert split_of[f"{number}-0"] == split_of[f"{first_of_document}-1"]


def test_near_copies_of_test_passages_are_removed_from_training(tmp_path):
    test_articles = sample_articles()[:10]
    for document in test_articles:
        document["paragraphs"][0]["context"] += " Edited later."
    _, counts = run_ingest(tmp_path / "out", sample_articles(), test_articles)
    assert counts["test_questions"] == 30
    assert counts["removed_as_test_copies"] == 30
    assert counts["train_questions"] + counts["validation_questions"] == 270
    assert pl.read_parquet(tmp_path / "out/rejected.parquet")["id"][0] == "sample-001"


def test_a_passage_that_contains_a_test_passage_is_removed_from_training(tmp_path):
    whole = sample_articles()[0]
    whole["paragraphs"][0]["context"] += " ".join(sample_passages()[3:9])
    excerpt = article(0)
    excerpt["paragraphs"][0]["context"] = " ".join(sample_passages()[4:6])
    _, counts = run_ingest(tmp_path / "out", [whole, *sample_articles()[10:]], test_articles=[excerpt])
    assert counts["removed_as_test_copies"] == 3


def test_testing_on_the_training_data_is_refused(tmp_path):
    with pytest.raises(SpanflowError, match="300 of the 300 training questions are on passages of the test set"):
        run_ingest(tmp_path / "out", sample_articles(), test_articles=sample_articles())


def test_mixed_in_questions_keep_their_splits_and_never_enter_the_test_set(tmp_path):
    earlier, _ = run_ingest(tmp_path / "earlier", map(article, range(1000, 1400)))
    unmixed, _ = run_ingest(tmp_path / "own", map(article, range(100)))
    copies = [article(number) | {"title": f"Copy {number}"} for number in range(100)]
    for document in copies:
        document["paragraphs"][0]["context"] += " "
    data = [("own", tmp_path / "own/data.json")]
    mix = [("earlier", tmp_path / "earlier/data.json"), *squad_files(tmp_path / "copies.json", copies)]

    counts = ingest(data, test_data=[], settings=IngestSettings(mix=2), out=tmp_path, mix=mix)

    mixed = read_splits(tmp_path)
    added = set(mixed) - set(unmixed.items())
    assert len(mixed) == 200 + len(added)
    assert added <= earlier.items()
    assert "test" not in dict(added).values()
    assert counts["mixed_in_questions"] == len(added) == 2 * (200 - counts["test_questions"])


def test_a_limited_read_takes_whole_passages_and_barely_changes_as_the_set_grows(tmp_path):
    questions = [Question(str(number), f"Passage {number // 2}", "Who?", answers=[]) for number in range(10_000)]
    QuestionSet(questions).write(tmp_path / "more")
    QuestionSet(questions[:9_000]).write(tmp_path / "fewer")
    from_more = QuestionSet.read(tmp_path / "more", limit=100).questions
    from_fewer = QuestionSet.read(tmp_path / "fewer", limit=100).questions
    assert from_more == [questions[int(question.id)] for question in from_more]
    assert len({question.context for question in from_more}) == 50
    assert len({question.id for question in from_more} & {question.id for question in from_fewer}) > 75


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(SpanflowError, match="too small to split: its 2 distinct"):
        run_ingest(tmp_path / "out", [article(1), article(2)])


def test_fingerprints_recognise_copies_and_excerpts_but_not_other_passages():
    passages = sample_passages()
    long_passage = " ".join(passages[50:60])
    seen = merge_fingerprints([fingerprints(text) for text in [*passages[:50], long_passage]])
    copies = [passages[0].upper(), passages[1].replace(" the ", " a ", 1), " ".join(passages[52:56])]
    others = [*passages[60:], "?"]
    found = were_seen([fingerprints(text) for text in copies + others], seen)
    assert found.tolist() == [True] * 3 + [False] * 41


def test_the_hashes_that_splits_and_bundles_depend_on_never_change():
    assert stable_hash("abc") == 0xBA7816BF8F01 / 2**48
    assert fingerprints("One two, three four five.").tolist() == [1385815087696726901, 16757388472137521689]


def test_copies_are_not_more_labels_and_other_columns_do_not_reach_the_training_data(tmp_path):
    def ingested(name, copies=1, exported="Monday"):
        paragraphs = [article(number)["paragraphs"][0] for number in range(40)]
        rows = [
            {"context": each["context"], "question": "Which?", "answers": each["qas"][0]["answers"], "at": exported}
            for each in paragraphs
        ]
        (tmp_path / name).mkdir()
        write_lines(tmp_path / "labels.jsonl", rows * copies)
        counts = ingest([("labels.jsonl", tmp_path / "labels.jsonl")], [], IngestSettings(), tmp_path / name)
        return counts["own_train_questions"], {split: folder_digests(tmp_path / name / split) for split in SPLITS}

    labels, digests = ingested("first")
    assert ingested("twice", copies=2)[0] == labels
    _, later = ingested("later", exported="Friday")
    assert [split for split in SPLITS if later[split] != digests[split]] == ["test"]
