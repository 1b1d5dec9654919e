"""A passage keeps its split through a model's lineage, and no text is in two splits."""

import json
import random
from itertools import combinations, count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.overlaps import overlap_graph
from spanflow.qa_model.data.passages import hash_passages
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.split_record import SPLITS, SplitRecord
from spanflow.qa_model.settings import IngestSettings


def text(seed, words=40):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def chunks(document, size=200, overlap=50):
    words = document.split()
    return [" ".join(words[start : start + size]) for start in range(0, len(words) - overlap, size - overlap)]


class Lineage:
    """Ingests one set of passages after another, each with the record that the one before left."""

    def __init__(self, folder):
        self.folders = (folder / str(number) for number in count())
        self.record = SplitRecord()

    def ingest(self, passages, titles=None, given_test=(), **changes):
        """Return the split of each passage that is in one."""
        folder = next(self.folders)
        folder.mkdir()
        files = {}
        for name, texts in (("data", passages), ("test", given_test)):
            rows = [{"context": each, "question": "Which?", "answer": each.split()[3]} for each in texts]
            for row, title in zip(rows, titles or ()):
                row["title"] = title
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            files[name] = [(f"{name}.jsonl", folder / f"{name}.jsonl")] if rows else []
        self.counts = ingest(files["data"], files["test"], IngestSettings(**changes), folder, learnt=self.record)
        self.record = SplitRecord.load(folder / SPLITS_FILE)
        return {passage: split for split in SPLITS for passage in QuestionSet.read(folder / split).contexts}

    def forget_all_but_what_a_bundle_and_its_test_set_show(self, splits):
        tested, _ = hash_passages(in_split(splits, "test"))
        self.record = SplitRecord(learnt=self.record.learnt).followed_by(SplitRecord.of((p, "test") for p in tested))


@pytest.fixture
def lineage(tmp_path):
    return Lineage(tmp_path)


def in_split(splits, split):
    return {passage for passage in splits if splits[passage] == split}


def assert_no_shared_text(splits, words=10):
    runs = {split: set() for split in SPLITS}
    for passage, split in splits.items():
        tokens = passage.split()
        runs[split].update(zip(*(tokens[start:] for start in range(words))))
    for one, other in combinations(SPLITS, 2):
        assert not runs[one] & runs[other], f"{one} and {other} share text"


@pytest.mark.parametrize("has_record", [True, False], ids=["with a record", "from 0.3.0"])
def test_a_titled_file_keeps_its_splits_when_its_documents_come_to_fill_all_three(lineage, has_record):
    passages = [text(number) for number in range(300)]
    titles = [f"Manual {number // 10}" for number in range(300)]
    before = lineage.ingest(passages[:30], titles)
    assert len({before[passage] for passage in passages[:10]}) > 1, "it starts split by passage"
    if not has_record:
        lineage.forget_all_but_what_a_bundle_and_its_test_set_show(before)
    after = lineage.ingest(passages, titles)
    assert before.items() <= after.items()
    assert all(after[passages[number]] == after[passages[number // 10 * 10]] for number in range(30, 300))
    assert len(in_split(after, "test")) > len(in_split(before, "test"))


@pytest.mark.parametrize(("size", "overlap"), [(200, 50), (200, 10), (60, 45), (500, 20)])
@pytest.mark.parametrize("documents", [1, 30])
@pytest.mark.parametrize("heading", ["", "Part {} of the report. "], ids=["plain", "with headings"])
def test_overlapping_chunks_never_leak_and_few_are_lost(lineage, size, overlap, documents, heading):
    length = 120 // documents * (size - overlap) + overlap
    pieces = [chunk for number in range(documents) for chunk in chunks(text(number, length), size, overlap)]
    passages = [heading.format(number) + piece for number, piece in enumerate(pieces)]
    splits = lineage.ingest(passages)
    assert_no_shared_text(splits)
    assert set(splits.values()) == set(SPLITS)
    assert len(splits) >= (120 if documents > 1 else 85)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_whatever_the_order_of_labelling_no_passage_moves_and_none_leaks(tmp_path_factory, seed):
    rng = random.Random(seed)
    lineage = Lineage(tmp_path_factory.mktemp("lineage"))
    labelled = [(chunk, f"Paper {paper}") for paper in range(20) for chunk in chunks(text(seed + paper, 250), 40, 10)]
    rng.shuffle(labelled)
    ever = {}
    for size in (25, 50, 90, 160):
        passages, titles = zip(*rng.sample(labelled[:size], size))
        splits = lineage.ingest(passages, titles if seed % 2 else None)
        assert all(ever.setdefault(passage, split) == split for passage, split in splits.items())
        assert_no_shared_text(splits)
        learnt = dict.fromkeys(in_split(ever, "train") | in_split(ever, "validation"), "train")
        assert_no_shared_text(learnt | dict.fromkeys(in_split(splits, "test"), "test"))


def test_chunks_next_to_learnt_ones_are_not_tested_on_even_if_those_are_no_longer_in_the_data(lineage):
    pairs = [chunks(text(number, 300), 200, 100) for number in range(100)]
    before = lineage.ingest([first for first, _ in pairs])
    after = lineage.ingest([second for _, second in pairs])
    assert all((before[first] == "test") == (after[second] == "test") for first, second in pairs)


def test_near_copies_are_not_divided_between_training_and_validation(lineage):
    splits = lineage.ingest([f"{text(number)} edit {edit}" for edit in range(3) for number in range(40)])
    assert len(splits) == 120
    assert_no_shared_text(splits)


def test_boilerplate_is_no_overlap():
    header, footer = text("header", 30), text("footer", 30)
    many, _ = hash_passages(f"{header} {text(number, 100)} {footer}" for number in range(11))
    few_long, _ = hash_passages(f"{header} {text(number, 1000)} {footer}" for number in range(3))
    assert overlap_graph([each.words for each in many]) == overlap_graph([each.words for each in few_long]) == {}


@pytest.mark.parametrize("lengths", [[], [1], [3, 7], [8, 8]])
def test_passages_shorter_than_a_run_overlap_nothing(lengths):
    assert overlap_graph([np.arange(n, dtype=np.uint32) + 10 * at for at, n in enumerate(lengths)]) == {}


def test_ten_passages_fill_every_split(tmp_path):
    for seed in range(10):
        (tmp_path / str(seed)).mkdir()
        splits = Lineage(tmp_path / str(seed)).ingest([text(f"{seed} {number}") for number in range(10)])
        assert set(splits.values()) == set(SPLITS)


def test_removing_the_validation_passages_does_not_disturb_the_test_set(lineage):
    before = lineage.ingest([text(number) for number in range(60)])
    kept = [passage for passage in before if before[passage] != "validation"]
    after = lineage.ingest(kept, titles=[f"Part {number}" for number in range(60)])
    assert in_split(after, "test") == in_split(before, "test") and in_split(after, "validation")


def test_an_edited_test_passage_stays_in_the_test_set(lineage):
    before = lineage.ingest([text(number) for number in range(60)])
    after = lineage.ingest([f"{passage} corrected" for passage in before])
    assert in_split(after, "test") == {f"{passage} corrected" for passage in in_split(before, "test")}


def test_a_given_test_set_does_not_put_the_earlier_one_into_training(lineage):
    passages = [text(number) for number in range(60)]
    before = lineage.ingest(passages)
    with_test_set = lineage.ingest(passages, given_test=[text("other")])
    assert not in_split(before, "test") & with_test_set.keys()
    assert lineage.ingest(passages) == before


def test_new_shares_never_put_learnt_passages_in_the_test_set(lineage, caplog):
    passages = [text(number) for number in range(60)]
    before = lineage.ingest(passages)
    after = lineage.ingest(passages, test=0.4, validation=0.3)
    assert in_split(after, "test") == in_split(before, "test") and "applies only to new passages" in caplog.text
    assert len(in_split(after, "validation")) > len(in_split(before, "validation"))


def test_data_that_has_all_been_learnt_is_still_split_with_a_warning(lineage, caplog):
    passages = [text(number) for number in range(60)]
    lineage.ingest(passages, given_test=[text("other")])
    assert in_split(lineage.ingest(passages), "test") and "split afresh" in caplog.text
    new = [text(number) for number in range(100, 160)]
    assert in_split(lineage.ingest(passages + new), "test") <= set(new)
