import os
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from spanflow import Reader
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokenization.word import WordTokenizer
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models import WORD_MODELS, Transformer, transformer
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES
from spanflow.qa_model.models.word_model import WordConfig, match_features
from spanflow.qa_model.training.loss import distillation_loss, span_loss
from tests.support.cuda import windows_of
from tests.support.data import BUNDLES, random_encoder, run_job, sample_articles

BATCH = Batch([np.arange(5, 9), np.arange(9, 11), np.arange(3, 9)], [np.arange(10, 17), np.arange(20, 32)], [0, 1, 0])


def word_model(name, **more):
    torch.manual_seed(0)
    return WORD_MODELS[name](WordConfig(hidden=6, dropout=0, **more), WordTokenizer([]), torch.randn(40, 5)).eval()


def alone(row):
    """One question of `BATCH`, and its passage."""
    return BATCH.questions[row], BATCH.passages[BATCH.passage_of[row]]


@pytest.mark.parametrize("preset", ["bilinear", "affinity", "coattention", "tiny"])
def test_each_architecture_overfits_five_examples(prepared, tmp_path, preset):
    epochs, learning_rate = (30, 1e-3) if preset == "tiny" else (45, 1e-2)
    changes = {"train.epochs": epochs, "train.patience": None, "train.learning_rate": learning_rate}
    job = prepared(preset, sample_articles(), changes, only=range(5))
    run_job(job, tmp_path / "out")
    five = QuestionSet.read(job.ingested / "train")
    answers = Reader.load(tmp_path / "out/bundle").answer_many(five.texts, five.contexts)
    assert [[answer.answer] for answer in answers] == five.answers


@pytest.mark.parametrize("row", range(3))
def test_bilinear_gives_the_loss_of_hicks_equations_on_a_padded_passage(row):
    model = word_model("bilinear")
    question, passage = alone(row)
    lstm = torch.nn.LSTM(5, 6, bidirectional=True)
    reverse = {f"{name}_reverse": value for name, value in model.encoder.backwards.state_dict().items()}
    lstm.load_state_dict(model.encoder.forwards.state_dict() | reverse)
    q = lstm(model.embedding(torch.tensor(question)))[1][0].flatten()
    c = lstm(model.embedding(torch.tensor(passage)))[0]
    alpha = c @ model.similarity(q) / (q.norm() * c.norm(dim=1))
    padded = F.pad(alpha[:, None] * c, (0, 0, 0, 750 - len(c)))
    logits = torch.cat([head.outer(head.inner(padded)) for head in (model.start, model.end)], dim=1)
    expected = F.cross_entropy(logits.T, torch.tensor([2, 4]), reduction="none")
    torch.testing.assert_close(span_loss(model(BATCH)[[row]], torch.tensor([[3, 5]]), padded_to=750)[0], expected)


@pytest.mark.parametrize("row", range(3))
def test_affinity_gives_the_logits_of_agarwals_equations(row):
    model = word_model("affinity")
    q, p = (model.encoder.forwards(model.embedding(torch.tensor(ids)))[0] for ids in alone(row))
    weight = torch.cat([model.mix_summary.weight, model.mix_state.weight], dim=1)
    mixed = F.linear(torch.cat([(p @ q.T).softmax(dim=1) @ q, p], dim=1), weight, model.mix_state.bias)
    expected = torch.cat([model.start(mixed), model.end(model.end_encoder.forwards(mixed)[0])], dim=1)
    logits = model(BATCH)[row, 1:]
    torch.testing.assert_close(logits[: len(p)], expected)
    assert logits[len(p) :].isneginf().all()


@pytest.mark.parametrize("row", range(3))
def test_coattention_gives_the_logits_of_the_papers_equations(row):
    model = word_model("coattention", pool=3)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_()
    q, d = (model.encoder.forwards(model.embedding(torch.tensor(ids)))[0] for ids in alone(row))
    d, q = torch.cat([d, model.sentinels[:1]]), model.project(torch.cat([q, model.sentinels[1:]])).tanh()
    over_passage, over_question = (d @ q.T).softmax(dim=0), (d @ q.T).softmax(dim=1)
    both = torch.cat([d, over_question @ torch.cat([q, over_passage.T @ d], dim=1)], dim=1)[:-1]
    u = model.fusion[0](both[None], torch.tensor([len(both)]))[0]

    def scores(head, h):
        r = head.guess(torch.cat([h, *u[guess]])).tanh()
        m1 = (head.first_of_position(u) + head.first_of_guess(r)).view(len(u), 3, -1).amax(dim=1)
        m2 = head.second(m1).view(len(u), 3, -1).amax(dim=1)
        return head.score(torch.cat([m1, m2], dim=1)).amax(dim=1)

    guess, state = [0, 0], None
    for _ in range(4):
        before = list(guess)
        state = model.cell(u[guess].flatten(), state)
        start = scores(model.start, state[0])
        guess[0] = int(start.argmax())
        end = scores(model.end, state[0])
        guess[1] = int(end.argmax())
        if guess == before:
            break
    torch.testing.assert_close(
        model(BATCH)[row, 1 : 1 + len(u)], torch.stack([start, end], dim=1), atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(model.train()(BATCH)[..., 6:], model.eval()(BATCH))


@pytest.mark.parametrize("name", WORD_MODELS)
@pytest.mark.parametrize("bidirectional", [False, True])
def test_no_setting_lets_a_question_depend_on_its_batch(name, bidirectional):
    model = word_model(name, bidirectional=bidirectional, match=True, layers=2)
    for row, logits in enumerate(model(BATCH)):
        question, passage = alone(row)
        torch.testing.assert_close(logits[: 1 + len(passage)], model(Batch([question], [passage], [0]))[0])


def test_a_word_matches_itself_but_padding_and_unknown_words_do_not():
    found = match_features(torch.tensor([[3, 4, 3, 0]]), torch.tensor([[5, 3, 0]]), torch.eye(6))[0]
    assert found[:, :2].tolist() == [[1, 0.5], [0, 0], [1, 0.5], [0, 0]]
    assert (found[:, 2] > 0).tolist() == [True, False, True, False]


def test_the_distance_loss_costs_a_far_guess_more_than_a_near_one_and_never_more_than_its_weight():
    def added(guess):
        logits = torch.zeros(1, 400, 2).index_fill(1, torch.tensor(guess), 20)
        labels = torch.tensor([[10, 10]])
        return float((span_loss(logits, labels, distance_weight=0.5) - span_loss(logits, labels))[0, 0])

    assert added(10) == pytest.approx(0, abs=1e-4) and 0.05 < added(11) < added(20) < added(399) < 0.5


def test_the_teachers_loss_is_least_where_the_student_agrees():
    teacher_logits = torch.randn(1, 3, 2)
    slots = torch.tensor([[[2, 1], [0, 2], [1, 0]]])
    agreeing = torch.zeros(1, 3, 2).scatter(1, slots, teacher_logits)

    def largest_gradient(logits):
        logits.requires_grad_()
        distillation_loss(logits, slots, teacher_logits).sum().backward()
        return logits.grad.abs().max()

    assert largest_gradient(agreeing.flip(1)) > 1e-6 > largest_gradient(agreeing)


@pytest.mark.parametrize("family", [*sorted(PACKED_FAMILIES), "mpnet"])
@pytest.mark.parametrize("packs", [True, False])
def test_a_batch_gives_the_logits_of_transformers_on_each_sequence_alone(family, packs, monkeypatch):
    if not packs:  # as on a GPU without flash attention
        monkeypatch.setattr(transformer, "packed_attention_for", lambda *_: None)
    network, tokenizer = random_encoder(family)
    config = network.config
    expected = []
    for question, passage in map(alone, range(3)):
        inputs = {"input_ids": torch.tensor([[101, *question, 102, *passage, 102]])}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = torch.tensor([[0] * (len(question) + 2) + [1] * (len(passage) + 1)])
        output = network(**inputs)
        both = torch.stack([output.start_logits[0], output.end_logits[0]], dim=1)
        expected.append(torch.cat([both[:1], both[len(question) + 2 : -1]]))
    model = Transformer(network, tokenizer)
    assert model.layout == ("packed" if packs and family in PACKED_FAMILIES else "padded")
    for logits, reference in zip(model(BATCH), expected):
        torch.testing.assert_close(logits[: len(reference)], reference, atol=1e-4, rtol=1e-4)
        assert logits[len(reference) :].isneginf().all()


def test_the_next_batch_is_under_way_before_the_last_is_handed_over():
    model = Transformer(*random_encoder("bert"))
    started = []
    model.register_forward_hook(lambda _, inputs, logits: started.extend(logits))
    ahead = [len(started) - done for done, _ in enumerate(model.logits(windows_of([100] * 60)))]
    per_batch = 2048 // 104
    assert len(ahead) == 60 and ahead[0] > per_batch and min(ahead[:30]) > per_batch / 2


def test_loading_runs_no_code_from_the_hub_even_if_the_config_asks_for_it(tmp_path):
    bundle = shutil.copytree(BUNDLES / "transformer", tmp_path / "bundle")
    write_json(bundle / "config.json", read_json(bundle / "config.json") | {"attn_implementation": "nobody/kernel"})
    assert not Reader.load(bundle, "cpu").model.network.use_kernels
    assert "USE_HUB_KERNELS" not in os.environ


def test_a_bundle_is_an_ordinary_hugging_face_model_with_no_pickle(tiny_job, tmp_path):
    run_job(tiny_job, tmp_path / "out", max_steps=3)
    bundle = tmp_path / "out/bundle"
    question, context = "Which colour?", "The door is red"
    assert {path.suffix for path in bundle.iterdir()} == {".json", ".safetensors"}
    inputs = AutoTokenizer.from_pretrained(bundle)(question, context, return_tensors="pt")
    theirs = AutoModelForQuestionAnswering.from_pretrained(bundle)(**inputs).start_logits[0, -5:-1]
    model = Reader.load(bundle, "cpu").model
    ours = model(Batch([model.tokenizer.questions([question])[0]], [model.tokenizer.passages([context]).ids[0]], [0]))
    torch.testing.assert_close(ours[0, 1:, 0], theirs, atol=1e-4, rtol=1e-4)
