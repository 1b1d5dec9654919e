"""What the server tells Prometheus."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector, generate_latest

from spanflow.tasks.serving.admission import Admission
from spanflow.tasks.serving.following import Served
from spanflow.tasks.serving.records import Outcome

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SCORES = tuple(tenths / 10 for tenths in range(1, 11))


class Metrics:
    """No label holds anything that a caller chose, so the number of series is bounded, and none has users' text."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._model = Info("spanflow_model", "The model in service.", registry=registry)
        self._in_hand = Gauge("spanflow_requests_in_hand", "Waiting or being answered.", ["size"], registry=registry)
        self.requests = Counter("spanflow_requests", "Requests that have ended.", ["path", "status"], registry=registry)
        self.seconds = Histogram(
            "spanflow_request_seconds", "Time to answer a request.", ["size"], buckets=_SECONDS, registry=registry
        )
        self._records = Counter(
            "spanflow_records",
            "Records that were answered, empty or in error.",
            ["model", "outcome"],
            registry=registry,
        )
        self._scores = Histogram(
            "spanflow_answer_score",
            "Scores of answers that are not empty.",
            ["model"],
            buckets=_SCORES,
            registry=registry,
        )
        self.feedback = Counter("spanflow_feedback", "Answers confirmed or corrected.", ["kind"], registry=registry)
        self.log_failures = Counter("spanflow_log_failures", "Requests that could not be logged.", registry=registry)

    def count(self, model: str, outcomes: Sequence[Outcome]) -> None:
        for _, answers, _ in outcomes:
            if not answers:
                self._records.labels(model, "error").inc()
            elif not answers[0].answer:
                self._records.labels(model, "empty").inc()
            else:
                self._records.labels(model, "answered").inc()
                self._scores.labels(model).observe(answers[0].score)

    def render(self, served: Served, admission: Admission) -> bytes:
        self._model.info({name: str(value or "") for name, value in served.describe().items()})
        for size, jobs in admission.jobs.items():
            self._in_hand.labels(size).set(len(jobs))
        return generate_latest(self._registry)
