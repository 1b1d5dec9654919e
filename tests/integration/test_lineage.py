"""The splits and the gate through a model's lineage, as its data grows and its versions come and go."""

from pathlib import Path

from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.versions import BUNDLE_ARTIFACT, get_aliases, get_version
from tests.support.data import UNTRAINED, article, write_squad
from tests.support.runs import TRAINED, ran


def manuals(pipeline, passages):
    """Make the labels a titled file. Its documents fill all three splits only when it has grown."""
    write_squad(Path(pipeline.data), [article(n) | {"title": f"Manual {n // 10}"} for n in range(passages)])


def ids_in_test_set(number):
    with get_version("spanflow", number).test_set() as test_set:
        return {question.id for question in test_set.questions().questions}


def test_a_file_that_outgrows_a_tiny_first_test_set_keeps_its_splits_its_gate_and_its_cache(pipeline, cli, tmp_path):
    manuals(pipeline, 20)
    first = pipeline(UNTRAINED)
    assert first["counts"]["test_passages"] < 5 and ran(pipeline(UNTRAINED)) == []
    manuals(pipeline, 200)
    second = pipeline()
    assert second["promoted"] and second["seen_questions"] == 0 and ran(pipeline()) == []
    assert ids_in_test_set(1) == {each for each in ids_in_test_set(2) if int(each.split("-")[0]) < 20}

    compared = cli("compare", 1, 2, "--json")
    listed = cli("versions", "--json")["versions"]
    assert compared["left_out"] == 0
    assert [version["on_latest_test"]["f1"] for version in listed] == [compared[side]["f1"] for side in "ab"]
    page = get_version("spanflow", 2).download("gate.html", tmp_path).read_text()
    assert page.index("promoted to champion") < page.index("It beats version 1") < page.index("is better than")


def test_the_last_champion_that_remains_stands_in_for_a_deleted_one(pipeline):
    pipeline.seed(UNTRAINED, TRAINED)
    with tracking.connect() as client:
        client.delete_model_version("spanflow", "2")
    result = pipeline(UNTRAINED | {"train.seed": 1, "gate.margin": 50})
    assert (result["promoted"], result["champion"], get_aliases("spanflow")["champion"]) == (False, 1, 1)


def test_a_rollback_goes_back_from_a_deleted_champion_and_damaged_files_are_not_promoted(pipeline, cli, home):
    pipeline.seed(UNTRAINED, TRAINED)
    with tracking.connect() as client:
        client.delete_model_version("spanflow", "2")
    assert cli("rollback", "--json")["champion"] == 1

    logged_model = get_version("spanflow", 1).tag("logged_model")
    (weights,) = home.glob(f"registry/**/{logged_model}/**/{BUNDLE_ARTIFACT}/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:100])
    assert "not those that were registered" in cli("promote", 1, fails=True)
