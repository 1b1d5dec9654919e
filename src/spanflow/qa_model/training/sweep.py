"""Hyperparameter search with Optuna: which settings to try next, and the thresholds at which to prune each trial.

The study lives in memory and is seeded. Given the same results it makes the same suggestions, so an interrupted sweep
resumes by replaying the recorded trials, and needs no database of its own.
"""

import json
import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides, flatten, parse_value
from spanflow.qa_model.settings import Settings
from spanflow.qa_model.training.schedule import DEFAULT_BATCH_TOKENS, default_learning_rate

RUNGS = 3  # points during training at which a trial is validated and can be pruned
_MIN_FINISHED_TO_PRUNE = 2
_MIN_RANDOM_TRIALS = 4  # before the sampler starts to learn from results
_MAX_SUGGESTIONS_PER_TRIAL = 50  # repeats are skipped, and a small space may have nothing new left
_UNSEARCHABLE = ("ingest.", "gate.", "train.validation_questions", "data", "eval", "mix", "name")
_OPTUNA_STATES = {"finished": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}

Resolver = Callable[[dict[str, Any]], Settings]


@dataclass
class Trial:
    """One choice of settings. The sweep sets the first three fields, and whoever runs the trial fills in the rest."""

    number: int
    settings: dict[str, Any]
    prune_thresholds: list[float]  # one for each rung; they travel with the trial, so workers need no shared study
    state: Literal["finished", "stopped", "failed"] = "failed"  # "stopped" means pruned
    validation_f1: float | None = None
    rungs: list[float] = field(default_factory=list)  # the best F1 at each rung that it reached
    seconds: float = 0.0
    cached: bool = False
    error: str | None = None


class Sweep:
    """A search space, and the trials drawn from it so far."""

    def __init__(
        self, space: Overrides | None, resolved: Resolver, warm_start: bool = False, large: bool = False
    ) -> None:
        """`resolved` returns the sweep's base settings with some overrides applied, or raises if they are invalid.

        With no `space`, the learning rate and the batch size are searched. `large` says that the encoder is large.
        """
        base = resolved({})
        specs: Mapping[str, Any] = flatten(space) or _default_space(base, warm_start, large)
        _refuse_unused_settings(specs, base, warm_start)
        self.space = {name: _parse_distribution(name, spec, resolved) for name, spec in specs.items()}
        self.seed = base.train.seed
        self.trials: list[Trial] = []

    def rounds(self, trials: int, at_once: int) -> Iterator[list[Trial]]:
        """Yield up to `trials` trials in all, in rounds of `at_once`. No settings are tried twice.

        The caller must fill in the results of a round before it asks for the next.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self.seed, n_startup_trials=max(at_once, _MIN_RANDOM_TRIALS))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        grid = self._full_grid(max_size=trials)
        if grid:
            trials = len(grid)
            for settings in grid:
                study.enqueue_trial(settings)

        suggestions = (study.ask(self.space) for _ in range(_MAX_SUGGESTIONS_PER_TRIAL * trials))
        while True:
            this_round = self._next_round(study, suggestions, size=min(at_once, trials - len(self.trials)))
            if not this_round:
                return
            yield [trial for _, trial in this_round]
            for suggestion, trial in this_round:
                _report(study, suggestion, trial)

    def winner(self) -> Trial:
        finished = self._finished()
        if not finished:
            raise SpanflowError(f"Every trial failed. The first: {self.trials[0].error}")
        return max(finished, key=lambda trial: trial.validation_f1 or 0)

    def _finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == "finished"]

    def _full_grid(self, max_size: int) -> list[dict[str, Any]] | None:
        """Return every combination of settings, or None if the space has a range or more than `max_size` of them."""
        choices = []
        for distribution in self.space.values():
            if not isinstance(distribution, CategoricalDistribution):
                return None
            choices.append(distribution.choices)
        if math.prod(map(len, choices)) > max_size:
            return None
        return [dict(zip(self.space, values)) for values in product(*choices)]

    def _next_round(
        self, study: optuna.Study, suggestions: Iterator[optuna.Trial], size: int
    ) -> list[tuple[optuna.Trial, Trial]]:
        """Add up to `size` new trials to the sweep, and return each with the Optuna trial that suggested it."""
        thresholds = self._prune_thresholds()
        this_round: list[tuple[optuna.Trial, Trial]] = []
        while len(this_round) < size:
            suggestion = next(suggestions, None)
            if suggestion is None:
                break
            settings = {name: _rounded(value, self.space[name]) for name, value in suggestion.params.items()}
            if any(settings == earlier.settings for earlier in self.trials):
                study.tell(suggestion, state=TrialState.FAIL)
                continue
            trial = Trial(number=len(self.trials) + 1, settings=settings, prune_thresholds=thresholds)
            self.trials.append(trial)
            this_round.append((suggestion, trial))
        return this_round

    def _prune_thresholds(self) -> list[float]:
        """Return the median F1 of the finished trials at each rung. Until enough have finished, nothing is pruned."""
        histories = [trial.rungs for trial in self._finished() if len(trial.rungs) == RUNGS]
        if len(histories) < _MIN_FINISHED_TO_PRUNE:
            return [0.0] * RUNGS
        return [statistics.median(scores) for scores in zip(*histories)]


def _report(study: optuna.Study, suggestion: optuna.Trial, trial: Trial) -> None:
    for rung, f1 in enumerate(trial.rungs):
        suggestion.report(f1, rung)
    final_f1 = trial.validation_f1 if trial.state == "finished" else None
    study.tell(suggestion, final_f1, _OPTUNA_STATES[trial.state])


def _default_space(base: Settings, warm_start: bool, large: bool) -> dict[str, Any]:
    learning_rate = base.train.learning_rate or default_learning_rate(warm_start, large)
    batch_tokens = base.train.batch_tokens or DEFAULT_BATCH_TOKENS
    return {
        "train.learning_rate": f"{learning_rate / 4}..{learning_rate * 4}",
        "train.batch_tokens": [batch_tokens // 2, batch_tokens, batch_tokens * 2],
    }


def _refuse_unused_settings(specs: Mapping[str, Any], base: Settings, warm_start: bool) -> None:
    if "model" in specs or "model.architecture" in specs:  # then another architecture may use them
        return
    unused = specs.keys() & {f"model.{name}" for name in base.model.unused(warm_start)}
    if unused:
        raise SpanflowError(f"{min(unused)} has no effect on this model, so there is nothing to search.")


def _parse_distribution(name: str, spec: Any, resolved: Resolver) -> BaseDistribution:
    """Parse what the user wrote for one setting: a range `LOW..HIGH`, choices `A,B,C`, or a list of choices."""
    if name.startswith(_UNSEARCHABLE):
        raise SpanflowError(f"{name} cannot be searched: every trial must be judged on the same validation questions.")
    choices = spec
    if isinstance(spec, str):
        bounds = [parse_value(name, text) for text in spec.split("..")]
        if len(bounds) == 2 and all(type(bound) in (int, float) for bound in bounds):
            return _range_distribution(name, spec, bounds, resolved)
        choices = [parse_value(name, text.strip()) for text in spec.split(",")]
    if not isinstance(choices, list) or len({json.dumps(choice) for choice in choices}) < 2:
        raise SpanflowError(f"A search is written {name}=LOW..HIGH, or {name}=A,B,C, and not as {spec!r}.")
    for choice in choices:
        resolved({name: choice})  # raises if the setting cannot take this value
    return CategoricalDistribution(choices)


def _range_distribution(name: str, spec: str, bounds: list[Any], resolved: Resolver) -> BaseDistribution:
    """The range has the type of its setting, however it was written. It is on a log scale if it spans 10x or more."""
    section_name, _, setting = name.partition(".")
    values: list[Any] = []
    for bound in bounds:
        section = getattr(resolved({name: bound}), section_name, None)
        values.append(getattr(section, setting, None))
    types = {type(value) for value in values}
    if types not in ({int}, {float}):
        raise SpanflowError(f"The ends of {name}={spec} are of different kinds, or it takes choices and not a range.")
    low, high = sorted(values)
    log_scale = low > 0 and high >= 10 * low
    if types == {int}:
        return IntDistribution(low, high, log=log_scale)
    return FloatDistribution(low, high, log=log_scale)


def _rounded(value: Any, distribution: BaseDistribution) -> Any:
    """Round a value from a float range to four significant digits, so that it is easy to type into a config."""
    if not isinstance(distribution, FloatDistribution):
        return value
    rounded = float(f"{value:.4g}")
    return min(max(rounded, distribution.low), distribution.high)
