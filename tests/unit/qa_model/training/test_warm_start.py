"""Going on from a trained model: the choice of weights, and the labels that are trained on again."""

import signal
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.bundle import BundleMetadata
from spanflow.qa_model.data.dataset import read_other_answers, read_windows
from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training import replay, selection
from spanflow.qa_model.training.loss import likeliest_answer
from spanflow.qa_model.training.result import describe_epochs
from spanflow.qa_model.training.schedule import Schedule
from spanflow.qa_model.training.selection import Candidate
from tests.support.data import article, run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint, same_weights, trained


@pytest.fixture(scope="module")
def start(affinity_job, tmp_path_factory):
    """The folder of a run that has learnt the colours."""
    out = tmp_path_factory.mktemp("start")
    run_job(affinity_job, out)
    return out


def chosen_share(start, average, last, questions):
    """The average is the favourite of a start with an F1 of 80 or more."""
    candidates = [
        Candidate(step=1, trained_share=share, f1=f1, reader_config={})
        for share, f1 in ((0, start), (0.5, average), (1, last))
    ]
    favourite = candidates[1 if start >= 80 else 2]
    return selection.choose(favourite, candidates, questions)["trained_share"]


@pytest.mark.parametrize(
    ("start_f1", "labels", "share"), [(40, 50, 1), (71, 200, 0.5), (80, 200, 0.3), (95, 800, 0.6), (95, 20_000, 1)]
)
def test_more_of_the_start_is_kept_if_it_answers_well_and_the_labels_are_few(start_f1, labels, share):
    assert selection.favourite_share(start_f1, labels) == share


def test_the_loss_takes_the_accepted_answer_that_the_model_prefers():
    logits = torch.tensor([9.0, 0, 1, 2])[None, :, None].expand(3, -1, 2)
    answers = torch.tensor([[[1, 1], [2, 3]], [[1, 2], [0, 0]], [[0, 0], [0, 3]]])
    assert likeliest_answer(logits, answers).tolist() == [[2, 3], [1, 2], [0, 0]]


def test_other_accepted_answers_are_labelled_in_the_windows_that_hold_them(prepared, quick, start, tmp_path):
    articles = [article(number) for number in range(40)]
    for paragraph in (each["paragraphs"][0] for each in articles):
        paragraph["context"] += " kund gomp."
        paragraph["qas"][0]["answers"] = [*paragraph["qas"][0]["answers"], {"text": "kund gomp."}, {"text": "und"}]
    windowed = {"filter.passage": 20, "filter.overlap": 8, "filter.long_passages": "window"}
    job = prepared("affinity", articles, quick | windowed)
    windows, _ = read_windows(job.tokenized, job.filtered, 64)
    others = read_other_answers(job.tokenized, windows)
    holds_it = (windows.offset > 0) & (windows.question % 2 == 0)
    assert (others[holds_it, 0, 1] == windows.length[holds_it]).all() and not others[~holds_it].any()
    assert others.shape[1] == 1  # "und" is only part of a word
    assert run_job(job, tmp_path, init_from=start / "bundle", max_steps=2).steps == 2


@pytest.mark.parametrize(
    ("start", "average", "last", "questions", "share"),
    [
        (45, 43, 38, 30, 1),  # two answers in 30 are luck
        (45, 43, 38, 1000, 0),
        (80, 78, 85, 30, 0.5),
        (80, 78, 85, 1000, 1),
        (80, 79.9, 79, 1000, 0.5),
        (100, 50, 0, 2, 0),
    ],
)
def test_only_a_clear_lead_replaces_the_favourite(start, average, last, questions, share):
    assert chosen_share(start, average, last, questions) == share


def test_thirty_questions_rarely_throw_away_a_real_gain():
    rng = np.random.default_rng(0)
    shares = Counter()
    for _ in range(300):
        start = 50 + rng.normal(size=30) * 40
        change = rng.normal(loc=5, scale=30, size=30)
        shares[chosen_share(start.mean(), (start + change / 2).mean(), (start + change).mean(), 30)] += 1
    assert shares[0] <= 6


def test_training_that_wrecks_the_model_leaves_the_untouched_start(affinity_job, start, tmp_path):
    result = run_job(affinity_job, tmp_path, init_from=start / "bundle", learning_rate=100.0, max_steps=3)
    assert (result.trained_share, result.best_step, result.best_validation_f1) == (0, 0, 100)
    assert same_weights(trained(start), trained(tmp_path))


def test_a_good_start_is_averaged_with_the_trained_weights_also_after_ctrl_c(affinity_job, start, tmp_path):
    options = {"init_from": start / "bundle", "learning_rate": 1e-3, "max_steps": 10}
    assert run_job(affinity_job, tmp_path / "whole", **options).trained_share == 0.3
    last = torch.load(tmp_path / "whole/checkpoint.pt")["weights"]
    kept = trained(tmp_path / "whole")
    for name, weights in selection.averaged(trained(start), last, 0.3).items():
        assert kept[name].equal(weights)

    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        run_job(affinity_job, tmp_path / "broken", ctrl_c_at_step_7, **options)
    run_job(affinity_job, tmp_path / "broken", **options)
    assert same_weights(kept, trained(tmp_path / "broken"))


def test_a_transformer_learns_from_a_warm_start_and_reads_as_widely_as_it_did(tiny_job, tmp_path):
    run_job(tiny_job, tmp_path / "start", max_steps=1, learning_rate=1e-7)
    start = tmp_path / "start/bundle"
    stored = (start / "spanflow.json").read_text()
    (start / "spanflow.json").write_text(stored.replace('"window": 128', '"window": 370'))

    result = run_job(tiny_job, tmp_path / "out", init_from=start, max_steps=14)
    assert result.trained_share == 1
    assert BundleMetadata.load(tmp_path / "out/bundle").reader_config.window == 370
    assert Reader.load(tmp_path / "out/bundle").answer("Which colour?", "ball dern blue fist.").answer == "blue"


def test_a_bundle_remembers_only_the_labels_that_it_was_trained_on(affinity_job, start, tmp_path):
    result = run_job(affinity_job, tmp_path, max_steps=2)
    share = len(replay.load_learnt(tmp_path / "bundle")) / len(replay.load_learnt(start / "bundle"))
    assert share == pytest.approx(result.epochs, abs=0.05) and share < 0.5


def test_new_labels_are_trained_on_with_as_many_old_ones(prepared, quick, start, tmp_path):
    job = prepared("affinity", map(article, range(110)), quick)
    steps = []
    options = {"init_from": start / "bundle", "learning_rate": 1e-3, "max_steps": None, "epochs": 1}
    run_job(job, tmp_path / "out", lambda state: steps.append(state.step), **options)
    assert steps[-1] <= 2
    assert len(replay.load_learnt(tmp_path / "out/bundle")) == prepared.facts["kept_questions"]


def test_in_a_year_of_weekly_runs_the_oldest_labels_come_back_only_a_few_times():
    hashes = np.random.default_rng(0).integers(2**63, size=52 * 50).astype(np.uint64)
    times = np.zeros(len(hashes))
    for week in range(52):
        times[replay.rows_to_train_on(hashes[: 50 * (week + 1)], hashes[: 50 * week], 1, seed=0)] += 1
    assert times.min() == 1 and times[:50].mean() < 7


def test_one_new_label_is_not_trained_on_nearly_alone():
    hashes = np.arange(200, dtype=np.uint64)
    rows = replay.rows_to_train_on(hashes, hashes[:-1], 1, seed=0)
    assert len(rows) == 64 and 199 in rows


def test_a_corrected_label_is_new_however_its_passage_is_cut():
    def hashes(offsets, labels):
        zeros = np.zeros(len(offsets), int)
        windows = Windows(Ragged.of([[1]]), Ragged.of([range(20)]), zeros, zeros, np.array(offsets), zeros + 9, 64)
        return set(replay.label_hashes(windows, np.array(labels)))

    assert hashes([0], [[7, 8]]) == hashes([5, 10], [[2, 3], [0, 0]]) != hashes([0], [[7, 9]])


@pytest.mark.parametrize(("labels", "epochs"), [(20, 5), (50, 3), (200, 2), (20_000, 2)])
def test_a_warm_start_takes_few_epochs(labels, epochs):
    schedule = Schedule(
        TrainSettings(), epoch_tokens=205 * labels, questions=labels, parameters=82_000_000, warm_start=True
    )
    steps_per_epoch = 205 * labels // schedule.batch_tokens
    assert schedule.total_steps(steps_per_epoch) == epochs * steps_per_epoch


@given(st.lists(st.integers(20, 40), min_size=12, max_size=60), st.integers(200, 400))
def test_no_batch_is_a_leftover_of_one_window(lengths, limit):
    lengths = np.array(lengths)
    rows = np.arange(len(lengths))
    windows = Windows(Ragged.of([[]] * len(rows)), Ragged.of([range(40)]), rows, rows * 0, rows * 0, lengths, 64)
    full = windows.full_batches(lengths, limit, np.random.default_rng(0))
    assert all(len(batch) > 1 and lengths[batch].sum() <= limit for batch in full)
    assert all(len(batch) > 1 for batch in windows.training_batches("packed", limit, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("epochs", "words"), [(0.0024, "0.24% of the data"), (0.999, "99% of the data"), (2, "2.0 passes over the data")]
)
def test_progress_is_told_as_a_share_of_the_data(epochs, words):
    assert describe_epochs(epochs) == words
