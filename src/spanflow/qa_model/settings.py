"""Every setting, as one pydantic model per stage.

The docstring under each field is also its entry in docs/settings.md. A test checks that the two agree.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from spanflow.qa_model.reader_config import Decoder

Share = Annotated[float, Field(ge=0, le=1)]
# A whole number is a count of tokens. A fraction is a quantile of the training data's lengths.
Cap = Annotated[int, Field(strict=True, gt=0)] | Annotated[float, Field(strict=True, gt=0, le=1)]

_COATTENTION_ONLY = {"layers", "pool", "rounds"}
_WORD_MODELS_ONLY = {"vectors", "dimensions", "hidden", "tokenizer", "bidirectional", "match", *_COATTENTION_ONLY}
_TRANSFORMER_ONLY = {"encoder", "int8"}


class Section(BaseModel):
    """A group of settings. It is immutable, and refuses unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class IngestSettings(Section):
    """How files are read, and split into train, validation and test."""

    validation: float = Field(default=0.1, gt=0, lt=0.5)
    """Share of the data in the validation split, which selects the best checkpoint."""
    test: float = Field(default=0.15, gt=0, lt=0.5)
    """Share of the data in the test split, which evaluation and the gate use unless `--eval` is given."""
    split_by: Literal["auto", "document", "passage"] = "auto"
    """`document` or `passage`. `auto` splits a file by document if its documents fill all three splits."""
    max_rejected: Share = 0.05
    """The run stops if a larger share of the questions is rejected."""
    mix: PositiveFloat = 1.0
    """How many questions are taken from `--mix` for each of your own."""
    columns: dict[Literal["question", "context", "answer", "start", "end", "impossible", "id", "document"], str] = {}
    """Your own column names, as in `ingest.columns.context=Body`."""
    no_answer: list[str] = []
    """Your own markers for a question with no answer, beside the usual ones such as `ANSWERNOTFOUND`."""
    answer_labels: list[str] = []
    """In an annotation tool's export, the labels of the spans that are answers, if the others are not."""
    several_spans: Literal["alternatives", "parts"] = "alternatives"
    """Whether separate spans in a list of answers, or in several rows, are `alternatives` or one answer's `parts`."""


class FilterSettings(Section):
    """The length caps, and how passages are cut into training windows."""

    passage: Cap = 0.995
    """The window size: a number of tokens, or a quantile of passage length."""
    question: Cap = 0.999
    """The cap on question length. Longer questions are left out of training."""
    answer: Cap = 0.999
    """The cap on answer length. Longer answers are left out of training, and never predicted."""
    long_passages: Literal["window", "drop"] = "window"
    """Whether training cuts a longer passage into windows (`window`) or drops it (`drop`). Inference never drops."""
    overlap: NonNegativeInt | None = None
    """Tokens that neighbouring windows share. By default a third of a window, or more for long answers."""
    answerless_windows: NonNegativeInt = 2
    """How many windows that lack the answer are trained on, for each question: those that rank highest."""


class ModelSettings(Section):
    """The architecture and its sizes. Word models are all those but `transformer`: LSTMs on word vectors."""

    architecture: Literal["transformer", "bilinear", "affinity", "coattention"] = "transformer"
    """`transformer`, `bilinear`, `affinity` or `coattention`. The preset sets it."""
    encoder: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """For `transformer`: a hub name, `NAME@REVISION` or a folder."""
    vectors: str | None = None
    """For word models: a file in GloVe's text format. By default GloVe 6B, from the hub."""
    dimensions: PositiveInt = 100
    """For word models: the width of the GloVe 6B vectors. A file given as `vectors` has its own width."""
    hidden: PositiveInt = 100
    """For word models: LSTM units."""
    tokenizer: Literal["nltk", "fine"] = "nltk"
    """For word models: `fine` cuts at hyphens, keeps case, and tells unknown words apart."""
    bidirectional: bool | None = None
    """For word models: whether the encoder reads both ways. By default, only in `bilinear`."""
    match: bool = False
    """For word models: whether each word has features for its exact and closest match in the other text."""
    layers: PositiveInt = 1
    """For `coattention`: LSTM layers above the attention."""
    pool: PositiveInt = 4
    """For `coattention`: the size of its maxout pools."""
    rounds: PositiveInt = 4
    """For `coattention`: the most iterations that its decoder runs."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout rate. A transformer's attention has none."""
    train_embeddings: bool = False
    """Whether word embeddings are trained or frozen."""
    decoder: Decoder = "consensus"
    """How logits become a span: `consensus`, `joint`, `argmax` or `flip`."""
    read_tokens: PositiveInt | None = 2048
    """About how many tokens of a long passage the model reads for a question. With `null`, all of them."""
    int8: bool | None = None
    """For `transformer`: quantize to int8 for the CPU, if F1 holds up. By default on, unless trained on CUDA."""

    def unused(self, warm_start: bool) -> set[str]:
        """The names of the settings that have no effect on this model.

        They are those of other architectures and, in a warm start, those that the trained model has already fixed.
        """
        if self.architecture == "transformer":
            unused = set(_WORD_MODELS_ONLY)
            if warm_start:
                unused.add("encoder")
            return unused
        unused = set(_TRANSFORMER_ONLY)
        if warm_start:
            unused |= _WORD_MODELS_ONLY
        elif self.architecture in ("bilinear", "affinity"):
            unused |= _COATTENTION_ONLY
        return unused

    def cache_key_fields(self, warm_start: bool) -> dict[str, Any]:
        """The settings that can change the trained model, and so belong in its cache key."""
        # `dimensions` only chooses a file of vectors. The model takes its width from the vectors themselves.
        return self.model_dump(exclude=self.unused(warm_start) | {"dimensions"})


class TrainSettings(Section):
    """The training budget, the optimizer, the loss and validation."""

    epochs: PositiveInt | None = None
    """Passes over the data. By default 1 to 5, to suit the data, start and device, or what `max_steps` needs."""
    max_steps: NonNegativeInt | None = None
    """A budget in steps, which the learning-rate schedule is fitted into. With `--from`, 0 only calibrates."""
    max_minutes: PositiveFloat | None = None
    """A budget in minutes, which the schedule is also fitted into. Training stops at the first budget it reaches."""
    batch_tokens: PositiveInt | None = None
    """Tokens in a step, over all GPUs. By default 2,048, and up to 16,384 on CUDA. Small data gets smaller batches."""
    shortcuts: bool = True
    """Whether a transformer on a CPU does less work for each question, in a warm start or if time is short."""
    learning_rate: PositiveFloat | None = None
    """AdamW's peak rate. By default it suits the encoder's size, the batch, the time and `--from`."""
    warmup: float = Field(default=0.1, ge=0, lt=1)
    """Share of the budget over which the learning rate warms up."""
    decay: Literal["linear", "exponential", "none"] = "linear"
    """How the learning rate then decays: `linear` to zero, `exponential` to a twentieth, or `none`."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's weight decay, which is applied to weight matrices only."""
    clip: PositiveFloat | None = 1.0
    """The norm at which gradients are clipped."""
    mask: Literal["before_loss", "after_loss"] = "before_loss"
    """When padding is masked. With `after_loss`, padding up to the window size takes part in the softmax."""
    distance: NonNegativeFloat = 0.0
    """Weight of an extra loss, between 0 and 1, on the distance from the predicted to the true start and end."""
    teacher: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """The teacher MODEL for knowledge distillation."""
    teacher_weight: Share = 0.5
    """The share of the loss that comes from distillation."""
    patience: PositiveInt | None = 2
    """Training stops after this many epochs with no better validation F1."""
    validate_every: PositiveInt = 2000
    """Steps between validations. There is also one after each epoch and at the end."""
    validation_questions: PositiveInt = 1000
    """The largest number of questions that one validation uses."""
    seed: NonNegativeInt = 0
    """Seeds the weights, the order of batches and dropout."""
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    """`cuda`, `mps` or `cpu`. `auto` takes the first of those that is available."""
    compile: bool | None = None
    """Whether the layers of a step captured in a CUDA graph are compiled. By default, only in long runs."""
    checkpoint_seconds: NonNegativeFloat = 120
    """Time between checkpoints."""
    wait_minutes: PositiveFloat = 10
    """How long a deployment run waits while no `gpu` worker is online."""

    def cache_key_fields(self) -> dict[str, Any]:
        """The settings that can change the trained model, and so belong in its cache key."""
        excluded = {"device", "compile", "checkpoint_seconds", "wait_minutes", "teacher"}
        if not self.teacher:
            excluded.add("teacher_weight")
        return self.model_dump(exclude=excluded)


class GateSettings(Section):
    """When a new model (the challenger) replaces the one in service (the champion)."""

    rule: Literal["auto", "better", "not_worse"] = "auto"
    """`better` needs a shown gain. `auto` also accepts more labels and no loss. `not_worse` accepts all but a loss."""
    min_growth: PositiveFloat = 0.25
    """For `auto`: the share by which the training questions must outnumber the champion's."""
    margin: NonNegativeFloat = 0.0
    """F1 points by which the paired test must show the challenger ahead."""
    alpha: float = Field(default=0.05, ge=0.001, lt=0.5)
    """The significance level of the paired test: the chance of promoting a model that is no better."""
    tolerance: NonNegativeFloat = 1.0
    """F1 points that may be lost under `not_worse`, or on the champion's test set if that is other data."""
    allowed_forgetting: PositiveFloat | None = None
    """F1 points that the challenger may lose on the champion's test set, if their test sets differ."""
    floor: float = Field(default=0.0, ge=0, le=100)
    """No model with a lower F1 is promoted, not even the first."""
    max_slice_drop: NonNegativeFloat = 5.0
    """The largest drop in F1 allowed on a slice of the test set, if a paired test shows the drop."""
    slices: list[str] = []
    """Columns of your own data to slice by, beside the built-in slices."""
    min_slice_questions: PositiveInt = 20
    """Slices with fewer questions than this are not checked."""
    min_passages: PositiveInt = 5
    """The fewest test passages, unseen by both models, that a decision may rest on."""
    max_shrink: Share = 0.3
    """No promotion if the training data is smaller than the champion's by more than this share."""


class Settings(Section):
    """All the settings of a run, by stage."""

    ingest: IngestSettings = IngestSettings()
    filter: FilterSettings = FilterSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    gate: GateSettings = GateSettings()
