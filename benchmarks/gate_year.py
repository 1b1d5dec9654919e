"""A year of 50 new labels a week, with a new version each week. How good a champion does the gate end with?

The splits and the gate are spanflow's own. The models are simulated: a version is a level of skill, which follows a
learning curve with noise from run to run, and it gets a question right if its skill exceeds the question's difficulty.
A hidden test set gives each version's true F1.

A promotion is false if the new champion's true F1 is lower than the old one's, by any amount.

    python benchmarks/gate_year.py --years 60
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from spanflow.qa_model.data.check import CheckResult, Origin
from spanflow.qa_model.data.questions import Question
from spanflow.qa_model.data.split import split_questions
from spanflow.qa_model.data.split_record import SPLITS, SplitRecord
from spanflow.qa_model.evaluation import gate
from spanflow.qa_model.evaluation.paired import PairedResults
from spanflow.qa_model.evaluation.slices import SLICES
from spanflow.qa_model.settings import GateSettings, IngestSettings

WEEKS = 52
LABELS_A_WEEK = 50
_HIDDEN_QUESTIONS = 20_000
_PASSAGES_A_DOCUMENT = 4
_WORDS_A_PASSAGE = 16
_PARTIAL_CREDIT_WIDTH = 0.7  # of skill, over which a question's F1 rises from 0 to 100
_PASSAGE_SHARE = 0.3  # of the variance in difficulty and in luck, which a passage's questions have in common


@dataclass(frozen=True)
class Scenario:
    """How the simulated models learn."""

    first_f1: float = 63.0  # with one week's labels
    gain: float = 1.0  # F1 for each doubling of the labels
    fading: float = 1.0  # each doubling gains this share of what the one before did
    run_noise: float = 0.5  # the standard deviation of the true F1 between runs on the same labels
    luck: float = 0.25  # how far runs differ on single questions; at 0.25 their F1 differs by about 20 (one deviation)
    bad_runs: float = 0.05  # the share of the runs that lose 3 to 10 F1, as from a bad batch of labels
    questions_a_passage: int = 3  # on average


# The gate's defaults were chosen on the first of these alone, with seeds below FIRST_REPORTED_SEED.
SCENARIOS = {
    "a trained reader (tuned on)": Scenario(),
    "a bare encoder": Scenario(first_f1=32, gain=7.5, fading=0.78, run_noise=1.0, luck=0.5),
    "a new kind of answer": Scenario(first_f1=45, gain=3, fading=0.9),
    "labels that teach nothing": Scenario(first_f1=80, gain=0, run_noise=0.3),
    "steadier runs": Scenario(run_noise=0.25, luck=0.15),
    "noisier runs": Scenario(run_noise=1.0, luck=0.35),
    "one run in five is bad": Scenario(bad_runs=0.2),
    "10 questions a passage": Scenario(questions_a_passage=10),
}
FIRST_REPORTED_SEED = 1000


class Week(NamedTuple):
    """One week's split of all the labels so far."""

    train_questions: int
    test_rows: np.ndarray
    learnt_rows: np.ndarray


class Version(NamedTuple):
    """One week's model."""

    week: Week
    f1: np.ndarray  # on each of the year's questions
    true_f1: float


class Outcome(NamedTuple):
    """What the gate made of one year."""

    shortfall: float  # the best version's true F1, less the last champion's
    steps: list[float]  # the change in the champion's true F1 at each promotion
    decisions: int


@cache
def split_year(seed: int, questions_a_passage: int) -> tuple[np.ndarray, list[Week]]:
    """The passage of each question, and each week's splits. The file is titled, so it comes to split by document."""
    rng = np.random.default_rng([seed, questions_a_passage])
    count = WEEKS * LABELS_A_WEEK
    passage_of = np.repeat(np.arange(count), 1 + rng.poisson(questions_a_passage - 1, count))[:count]
    texts = [" ".join(map(str, words)) for words in rng.integers(10**6, size=(passage_of[-1] + 1, _WORDS_A_PASSAGE))]

    settings = IngestSettings()
    checked = CheckResult()
    record = SplitRecord()
    weeks = []
    for row, passage in enumerate(passage_of.tolist()):
        checked.kept.questions.append(Question(str(row), texts[passage], "What?", []))
        checked.origins.append(Origin("labels", str(row), f"{seed}-{passage // _PASSAGES_A_DOCUMENT}"))
        if (row + 1) % LABELS_A_WEEK:
            continue
        splits = split_questions(checked, settings, earlier=record)
        rows = splits.rows
        if all(rows.values()):  # otherwise the run stops, as the data is too small to split
            placed = {texts[passage_of[each]]: split for split in SPLITS for each in rows[split]}
            record = record.followed_by(SplitRecord.of((splits.passages[text], each) for text, each in placed.items()))
            weeks.append(Week(len(rows["train"]), np.array(rows["test"]), np.array(rows["train"] + rows["validation"])))
    return passage_of, weeks


def train_year(scenario: Scenario, seed: int) -> tuple[np.ndarray, list[Version]]:
    """The passage of each question, and each week's version."""
    passage_of, weeks = split_year(seed, scenario.questions_a_passage)
    rng = np.random.default_rng(seed)
    hidden_passage_of = passage_of[-1] + 1 + np.arange(_HIDDEN_QUESTIONS) // scenario.questions_a_passage
    passages = np.concatenate([passage_of, hidden_passage_of])

    def draw() -> np.ndarray:
        shared = rng.normal(0, np.sqrt(_PASSAGE_SHARE), passages[-1] + 1)[passages]
        return shared + rng.normal(0, np.sqrt(1 - _PASSAGE_SHARE), len(passages))

    def scores(skill: float, difficulty: np.ndarray) -> np.ndarray:
        return 100 * np.clip(0.5 + (skill - difficulty) / _PARTIAL_CREDIT_WIDTH, 0, 1)

    difficulty = draw()
    skills = np.linspace(-3, 3, 61)
    some_run = difficulty + scenario.luck * draw()
    f1_of_skill = [scores(skill, some_run).mean() for skill in skills]

    versions = []
    for week in weeks:
        target = _learning_curve(scenario, len(week.learnt_rows)) + rng.normal(0, scenario.run_noise)
        if rng.random() < scenario.bad_runs:
            target -= rng.uniform(3, 10)
        f1 = scores(float(np.interp(target, f1_of_skill, skills)), difficulty + scenario.luck * draw())
        versions.append(Version(week, f1[: len(passage_of)], float(f1[len(passage_of) :].mean())))
    return passage_of, versions


def _learning_curve(scenario: Scenario, labels: int) -> float:
    doublings = np.log2(labels / LABELS_A_WEEK)
    if scenario.fading != 1:
        doublings = (1 - scenario.fading**doublings) / (1 - scenario.fading)
    return float(scenario.first_f1 + scenario.gain * doublings)


def gate_year(passage_of: np.ndarray, versions: Sequence[Version], settings: GateSettings) -> Outcome:
    """Put each version to the gate, with the checks that the promote stage runs."""
    rng = np.random.default_rng(0)
    questions = pl.DataFrame(
        {"passage": passage_of, **{kind: rng.choice(names, len(passage_of)) for kind, names in SLICES.items()}}
    )

    def results(version: Version, rows: np.ndarray) -> pl.DataFrame:
        seen = np.isin(passage_of[rows], passage_of[version.week.learnt_rows])
        return questions[rows].with_columns(f1=version.f1[rows], seen=seen)

    champion, *challengers = versions
    steps = []
    for challenger in challengers:
        labels = gate.Labels(champion.week.train_questions, challenger.week.train_questions)
        on_its_own, on_champions = (
            PairedResults(results(champion, owner.week.test_rows), results(challenger, owner.week.test_rows))
            for owner in (challenger, champion)
        )
        share_in_own_test = np.isin(champion.week.test_rows, challenger.week.test_rows).mean()
        objection = (
            gate.shrunk(labels, settings)
            or gate.on_own_test(on_its_own, settings, labels)
            or gate.on_champions_test(on_champions, settings, share_in_own_test)
        )
        if not objection:
            steps.append(challenger.true_f1 - champion.true_f1)
            champion = challenger
    best = max(version.true_f1 for version in versions)
    return Outcome(shortfall=best - champion.true_f1, steps=steps, decisions=len(challengers))


def summarize(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The figures of many years. Shares are percentages."""
    shortfalls = np.array([outcome.shortfall for outcome in outcomes])
    steps = np.concatenate([outcome.steps for outcome in outcomes])
    decisions = sum(outcome.decisions for outcome in outcomes)
    return {
        "F1 behind the best": fmean(shortfalls),
        "standard error": float(shortfalls.std() / np.sqrt(len(outcomes))),
        "years within 1 F1, %": 100 * fmean(shortfalls <= 1),
        "promotions a year": len(steps) / len(outcomes),
        "false, % of decisions": 100 * (steps < 0).sum() / decisions,
        "false, % of promotions": 100 * (steps < 0).sum() / max(len(steps), 1),
        "over 1 F1 worse, % of promotions": 100 * (steps < -1).sum() / max(len(steps), 1),
    }


def compare_rules(scenario: Scenario, rules: dict[str, GateSettings], seeds: range) -> dict[str, dict[str, float]]:
    """The figures of each rule, on the same years."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in rules}
    for seed in seeds:
        year = train_year(scenario, seed)
        for name, settings in rules.items():
            outcomes[name].append(gate_year(*year, settings))
    return {name: summarize(years) for name, years in outcomes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate years of weekly training, and print a Markdown table.")
    parser.add_argument("--years", type=int, default=60, help="for each scenario")
    parser.add_argument("--rules", nargs="+", default=["auto", "better"], choices=["auto", "better", "not_worse"])
    options = parser.parse_args()
    rules = {rule: GateSettings(rule=rule) for rule in options.rules}
    seeds = range(FIRST_REPORTED_SEED, FIRST_REPORTED_SEED + options.years)
    for number, (name, scenario) in enumerate(SCENARIOS.items()):
        by_rule = compare_rules(scenario, rules, seeds)
        if number == 0:
            headers = ["Scenario", "Rule", *by_rule[options.rules[0]]]
            print(f"| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
        for rule, figures in by_rule.items():
            print(f"| {name} | {rule} | {' | '.join(f'{value:.2f}' for value in figures.values())} |", flush=True)


if __name__ == "__main__":
    main()
