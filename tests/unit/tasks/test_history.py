"""The history of the champion, on versions that have no model behind them."""

import pytest

from spanflow.tasks.registry import champion, tracking
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.tags import HIDDEN_PREFIX
from spanflow.tasks.registry.versions import get_aliases


@pytest.fixture
def client(empty_registry, tmp_path):
    """A client of a registry with three versions, of which the first is champion."""
    with tracking.connect() as client:
        History.create(client, "spanflow")
        for key in "abc":
            client.create_model_version("spanflow", tmp_path.as_uri(), tags={tracking.KEY_TAG: key})
        champion.promote("spanflow", "1")
        yield client


def test_the_first_champion_cannot_be_rolled_back(client, cli):
    assert "no champion before version 1" in cli("rollback", fails=True)


def test_every_command_takes_a_name_with_decomposed_accents(client, cli, tmp_path):
    History.create(client, "caf\u00e9")
    client.create_model_version("caf\u00e9", tmp_path.as_uri(), tags={tracking.KEY_TAG: "a"})
    assert cli("promote", 1, "--name", "cafe\u0301", "--json")["champion"] == 1


def test_of_two_decisions_against_one_champion_only_the_first_is_written(client):
    one = History(client, "spanflow")
    other = History(client, "spanflow")
    assert one.append(HistoryEntry(outcome="promoted", version=2, reason="first"))
    assert not other.append(HistoryEntry(outcome="promoted", version=3, reason="second"))
    assert get_aliases("spanflow")["champion"] == other.champion == 2


def test_the_history_outlives_a_long_reason_and_the_loss_of_its_run(client, cli):
    assert "too long" in cli("promote", "1", "--reason", "why " * 2000, fails=True)
    too_long = HistoryEntry(outcome="promoted", version=1, reason="why " * 2000)
    client.log_param(History(client, "spanflow").run_id, "000002", too_long.model_dump_json())
    assert [entry["version"] for entry in cli("versions", "--json")["history"]] == [1, 1]
    client.set_registered_model_tag("spanflow", HIDDEN_PREFIX + "history", "0" * 32)
    assert [entry["by"] for entry in cli("promote", "1", "--json")["history"]] == ["hand"] * 3
    assert max(map(len, client.get_registered_model("spanflow").tags.values())) <= 5000  # PostgreSQL's limit
