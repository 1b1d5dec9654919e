"""Which settings a sweep tries next, and the bar that each trial must clear on its way.

The study lives in memory and is seeded. Told the same results, it makes the same suggestions, so an interrupted sweep
resumes by replaying the trials on record and needs no database of its own.
"""

import json
import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides, flatten, parse_value
from spanflow.qa_model.settings import Settings
from spanflow.qa_model.training.schedule import DEFAULT_BATCH_TOKENS, default_learning_rate

RUNGS = 3  # validations on the way, at which a trial can be stopped
_MIN_FINISHED = 2
_FIXED = ("ingest.", "gate.", "train.validation_questions", "data", "eval", "mix", "name")
_STATES = {"finished": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    bar: list[float]
    state: Literal["finished", "stopped", "failed"] = "failed"
    validation_f1: float | None = None
    rungs: list[float] = field(default_factory=list)
    seconds: float = 0.0
    cached: bool = False
    error: str | None = None


def _distribution(name: str, given: Any, resolved: Callable[[dict[str, Any]], Settings]) -> BaseDistribution:
    """`LOW..HIGH`, which is on a log scale if it spans a factor of ten, or choices."""
    if name.startswith(_FIXED):
        raise SpanflowError(f"{name} cannot be searched: every trial must be judged on the same validation questions.")
    ends = [parse_value(name, each) for each in given.split("..")] if isinstance(given, str) else []
    if len(ends) != 2 or not all(type(each) in (int, float) for each in ends):
        choices = [parse_value(name, each.strip()) for each in given.split(",")] if isinstance(given, str) else given
        if not isinstance(choices, list) or len(set(map(json.dumps, choices))) < 2:
            raise SpanflowError(f"A search is written {name}=LOW..HIGH, or {name}=A,B,C, and not as {given!r}.")
        for choice in choices:
            resolved({name: choice})
        return CategoricalDistribution(choices)
    stage, _, setting = name.partition(".")
    numbers = [getattr(getattr(resolved({name: each}), stage, None), setting, None) for each in ends]
    if set(map(type, numbers)) not in ({int}, {float}):
        raise SpanflowError(f"The ends of {name}={given} are of different kinds, or it takes choices and not a range.")
    low, high = sorted(cast(list[Any], numbers))
    return (IntDistribution if type(low) is int else FloatDistribution)(low, high, log=0 < 10 * low <= high)


class Search:
    def __init__(
        self,
        space: Overrides | None,
        resolved: Callable[[dict[str, Any]], Settings],
        warm_start: bool = False,
        large: bool = False,
    ) -> None:
        """`resolved` lays changes over the sweep's own settings, and refuses those that are not allowed."""
        settings = resolved({})
        rate = settings.train.learning_rate or default_learning_rate(warm_start, large)
        tokens = settings.train.batch_tokens or DEFAULT_BATCH_TOKENS
        usual = {
            "train.learning_rate": f"{rate / 4}..{rate * 4}",
            "train.batch_tokens": [tokens // 2, tokens, tokens * 2],
        }
        given: Mapping[str, Any] = flatten(space) or usual
        idle = given.keys() & {f"model.{each}" for each in settings.model.unused(warm_start)}
        if idle and not given.keys() & {"model", "model.architecture"}:
            raise SpanflowError(f"{min(idle)} has no effect on this model, so there is nothing to search.")
        self.space = {name: _distribution(name, each, resolved) for name, each in given.items()}
        self.seed, self.trials = settings.train.seed, list[Trial]()

    def rounds(self, trials: int, at_once: int) -> Iterator[list[Trial]]:
        """The caller fills in the trials of a round before it asks for the next. No settings are tried twice."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self.seed, n_startup_trials=max(at_once, 4))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        grid = [each.choices for each in self.space.values() if isinstance(each, CategoricalDistribution)]
        if len(grid) == len(self.space) and (size := math.prod(map(len, grid))) <= trials:
            trials = size
            for choice in product(*grid):
                study.enqueue_trial(dict(zip(self.space, choice)))
        suggestions = (study.ask(self.space) for _ in range(50 * trials))
        while True:
            bar, asked = self._bar(), list[tuple[optuna.Trial, Trial]]()
            while len(asked) < at_once and len(self.trials) < trials and (suggested := next(suggestions, None)):
                settings = {name: _rounded(value, self.space[name]) for name, value in suggested.params.items()}
                if any(settings == earlier.settings for earlier in self.trials):
                    study.tell(suggested, state=TrialState.FAIL)
                    continue
                self.trials.append(Trial(len(self.trials) + 1, settings, bar))
                asked.append((suggested, self.trials[-1]))
            if not asked:
                return
            yield [trial for _, trial in asked]
            for suggested, trial in asked:
                for step, f1 in enumerate(trial.rungs):
                    suggested.report(f1, step)
                study.tell(suggested, trial.validation_f1 if trial.state == "finished" else None, _STATES[trial.state])

    def _bar(self) -> list[float]:
        """The median, at each rung, of the trials that finished. It travels with a trial, so workers share no study."""
        finished = [trial.rungs for trial in self.trials if trial.state == "finished" and len(trial.rungs) == RUNGS]
        return list(map(statistics.median, zip(*finished))) if len(finished) >= _MIN_FINISHED else [0.0] * RUNGS

    def winner(self) -> Trial:
        if not (finished := [trial for trial in self.trials if trial.state == "finished"]):
            raise SpanflowError(f"Every trial failed. The first: {self.trials[0].error}")
        return max(finished, key=lambda trial: trial.validation_f1 or 0)


def _rounded(value: Any, drawn_from: BaseDistribution) -> Any:
    """Short enough to type into a config."""
    if not isinstance(drawn_from, FloatDistribution):
        return value
    return min(max(float(f"{value:.4g}"), drawn_from.low), drawn_from.high)
