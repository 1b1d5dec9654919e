"""A server beside a real registry."""

import spanflow
from spanflow.tasks.registry import tracking
from tests.support.data import UNTRAINED
from tests.support.runs import TRAINED
from tests.support.serving import ASKED, running


def test_a_model_that_is_deleted_and_trained_again_is_followed_by_its_content(pipeline):
    pipeline.seed(UNTRAINED)
    with running("champion", every=1000) as client:
        before = client.ask(ASKED).json()
        with tracking.connect() as registry:
            registry.delete_registered_model("spanflow")
        pipeline(TRAINED)
        client.app.follower.refresh()
        after = client.ask(ASKED).json()
    assert before["version"] == after["version"] == 1 and before["digest"] != after["digest"]
    assert after["predictions"][0]["score"] == spanflow.load().answer(**ASKED).score
