import math

import pytest

from spanflow import SpanflowError
from spanflow.qa_model.overrides import resolve_settings
from spanflow.qa_model.training.sweep import Search


def search(space):
    return Search(space, lambda changes: resolve_settings("fast", changes))


def played(space, trials, score):
    searching = search(space)
    for each in searching.rounds(trials, 4):
        for trial in each:
            trial.validation_f1 = score(trial.settings)
            trial.rungs = [trial.validation_f1] * 3
            trial.state = "finished" if trial.validation_f1 >= trial.bar[0] else "stopped"
    return searching


def test_it_closes_in_on_the_best_raises_the_bar_and_replays_alike():
    def score(settings):
        return 80 - 10 * abs(math.log10(settings["train.learning_rate"] / 3e-4))

    first, again = (played("train.learning_rate=1e-7..1e-1", 24, score) for _ in range(2))
    assert first.trials == again.trials and len(first.trials) == 24
    assert first.winner().validation_f1 > 78
    assert 0 == first.trials[3].bar[0] < first.trials[4].bar[0] < first.trials[-1].bar[0]


@pytest.mark.parametrize(
    ("space", "count"), [(["filter.passage=128, 256", "model.decoder=joint,consensus"], 4), ("train.epochs=1..3", 3)]
)
def test_a_small_space_is_tried_whole_and_once(space, count):
    tried = [str(trial.settings) for trial in played(space, 12, lambda _: 50).trials]
    assert len(tried) == len(set(tried)) == count


def test_choices_are_tried_as_they_were_written():
    tried = [trial.settings["filter.answer"] for trial in played("filter.answer=0.999,0.99999", 2, lambda _: 50).trials]
    assert tried == [0.999, 0.99999]


def test_a_range_has_the_kind_of_its_setting():
    space = search({"train.distance": "0..2", "filter.passage": "32..384", "filter.answer": "0.9..1.0"}).space
    assert [(type(each.low), each.log) for each in space.values()] == [(float, False), (int, True), (float, False)]
    assert set(search(None).space) == {"train.learning_rate", "train.batch_tokens"}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("ingest.validation=0.1..0.3", "same validation questions"),
        ("train.rate=1..2", "no setting 'train.rate'"),
        ("train.teacher=1..3", "choices and not a range"),
        ("model.int8=0..1", "choices and not a range"),
        ("model.hidden=32,64", "no effect"),
        ("train.epochs=3", "LOW..HIGH"),
        ("model.dropout=0..2", "model.dropout cannot be 2"),
        ("filter.passage=0.9..300", "different kinds"),
    ],
)
def test_a_search_that_cannot_work_is_refused(space, message):
    with pytest.raises(SpanflowError, match=message):
        search(space)
