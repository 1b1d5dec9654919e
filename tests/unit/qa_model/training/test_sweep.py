import math

import pytest

from spanflow import SpanflowError
from spanflow.qa_model.overrides import resolve_settings
from spanflow.qa_model.training.sweep import Sweep


def sweep_of(space):
    return Sweep(space, lambda changes: resolve_settings("fast", changes))


def played(space, trials, score):
    """Run a sweep in which `score` gives the F1 of any settings."""
    sweep = sweep_of(space)
    for this_round in sweep.rounds(trials, at_once=4):
        for trial in this_round:
            trial.validation_f1 = score(trial.settings)
            trial.rungs = [trial.validation_f1] * 3
            trial.state = "finished" if trial.validation_f1 >= trial.prune_thresholds[0] else "stopped"
    return sweep


def test_it_closes_in_on_the_best_raises_its_thresholds_and_replays_alike():
    def score(settings):
        return 80 - 10 * abs(math.log10(settings["train.learning_rate"] / 3e-4))

    first, again = (played("train.learning_rate=1e-7..1e-1", 24, score) for _ in range(2))
    assert first.trials == again.trials and len(first.trials) == 24
    assert first.winner().validation_f1 > 78
    assert (
        0
        == first.trials[3].prune_thresholds[0]
        < first.trials[4].prune_thresholds[0]
        < first.trials[-1].prune_thresholds[0]
    )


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
    space = sweep_of({"train.distance": "0..2", "filter.passage": "32..384", "filter.answer": "0.9..1.0"}).space
    assert [(type(values.low), values.log) for values in space.values()] == [
        (float, False),
        (int, True),
        (float, False),
    ]
    assert set(sweep_of(None).space) == {"train.learning_rate", "train.batch_tokens"}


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
        sweep_of(space)
