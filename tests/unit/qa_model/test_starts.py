"""What a run starts from: the reader that suits the data, and only an encoder whose weights load."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from safetensors.torch import load_file, save_file

from spanflow import SpanflowError
from spanflow.flows.config import RunConfig, merge_config
from spanflow.flows.local import configured
from spanflow.qa_model import starts
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.hub import PINNED, revision_of
from spanflow.qa_model.models import Transformer
from tests.support.data import random_encoder

ENGLISH = (
    "Who built the ferry?",
    "Ingrid Solberg built the ferry in 1962, and it carried timber down the river until a bridge was opened in 1987.",
)
TERSE = ("What is the total?", "Invoice 4471. Acme Ltd. Paper, 4 boxes: 30.00. Total for the order: 36.00.")
GERMAN = (
    "Wer baute die Fähre, und was war an Bord?",
    "Ingrid Solberg baute 1962 in Halden eine Fähre, die Holz an die Küste brachte, was bis 1987 so blieb, als man "
    "dort eine Brücke baute.",
)
DUTCH = (
    "Wie bouwde de veerboot?",
    "Het is in 1962 of 1963 dat Ingrid Solberg de veerboot bouwde, en die was tot 1987 in gebruik voor het hout.",
)
CHINESE = ("谁建造了渡轮？", "英格丽德于1962年建造了这艘 Halden 渡轮，它一直运送木材，直到1987年大桥通车为止。")


def chosen(folder, pairs, count=30):
    questions = [
        Question(str(row), f"{row}. {passage}", question, []) for row, (question, passage) in enumerate(pairs * 10)
    ]
    QuestionSet(questions).write(folder)
    return starts.choose_start(folder, count, starts.STANDARD).reader


@pytest.mark.parametrize("pairs", [[ENGLISH], [TERSE], [ENGLISH] * 9 + [GERMAN]])
def test_a_few_english_labels_start_from_a_pinned_reader(tmp_path, pairs):
    assert chosen(tmp_path, pairs) == starts.STANDARD.english
    assert starts.STANDARD.english in PINNED


@pytest.mark.parametrize(
    "pairs", [[GERMAN], [DUTCH], [CHINESE], [ENGLISH, GERMAN], [(ENGLISH[0], GERMAN[1])], [(GERMAN[0], ENGLISH[1])]]
)
def test_another_language_gets_a_reader_that_can_read_it(tmp_path, pairs):
    assert chosen(tmp_path, pairs) == starts.STANDARD.multilingual


def test_squad_trains_the_bare_encoder(tmp_path):
    assert chosen(tmp_path, [ENGLISH], count=round(0.7 * 87_599)) is None


@pytest.mark.parametrize(
    ("config", "readers"),
    [
        ({}, starts.STANDARD),
        ({"train.epochs": 3, "model.dropout": 0.1}, starts.STANDARD),
        ({"model": "accurate"}, starts.LARGE),
        ({"model": "fast"}, None),
        ({"model": "affinity"}, None),
        ({"from": "champion"}, None),
        ({"model.encoder": "mine"}, None),
        ({"model.architecture": "affinity"}, None),
        ({"model": "accurate", "model.encoder": "mine"}, None),
    ],
)
def test_the_start_is_open_only_if_the_user_names_no_model(config, readers):
    assert RunConfig.parse(config).readers == readers


def test_a_blank_option_has_its_default_and_a_name_may_have_decomposed_accents(tmp_path):
    (tmp_path / "c.yaml").write_text("name:\nmodel:\ndata:\nfrom: ''\n")
    assert RunConfig.parse(configured(tmp_path / "c.yaml")) == RunConfig.parse({})
    assert merge_config({"name": None}) == {}
    assert RunConfig.parse({"name": "cafe\u0301"}).name == "caf\u00e9"


@pytest.mark.parametrize(
    "rename", [lambda name: f"module.{name}", lambda name: name.replace("intermediate.dense", "mlp.gated_layers")]
)
def test_an_encoder_whose_weights_do_not_load_is_refused_by_name(tmp_path, rename):
    network, tokenizer = random_encoder("bert")
    network.base_model.save_pretrained(tmp_path)
    Transformer.from_encoder(str(tmp_path), None, tokenizer, dropout=0.0)

    weights = load_file(tmp_path / "model.safetensors")
    save_file({rename(name): value for name, value in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(SpanflowError, match=f"The weights of {tmp_path} do not load"):
        Transformer.from_encoder(str(tmp_path), None, tokenizer, dropout=0.0)


def test_a_gated_model_asks_for_a_login(monkeypatch):
    class Gated(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        with pytest.raises(SpanflowError, match=r"owner/gated .* `hf auth login`"):
            revision_of("owner/gated")
        server.shutdown()
