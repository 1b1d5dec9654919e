"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spanflow import DEFAULT_NAME

MODEL_HELP = (
    "A version number, an alias such as champion, a models:/ URI, the folder of a saved model, "
    "or hf:NAME for a Hugging Face question-answering model."
)
SOURCE_HELP = "A file, a folder, a glob, a URL, hf:NAME for a Hugging Face data set, or squad, squad-v2 or sample."
DOCS_HELP = "A file, a folder, a glob or a URL, with text, Markdown, HTML, PDF or Word files. Repeatable."
_NAME_HELP = "The registered model's name in MLflow."

Json = Annotated[
    bool, Option("--json", help="Print the result as one JSON object on stdout, and everything else on stderr.")
]

# Choosing a model.
ModelArgument = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Name = Annotated[str, Option(help=_NAME_HELP)]
Abstain = Annotated[
    bool,
    Option(
        "--abstain",
        help="Let an hf: model give no answer. A model that spanflow trained decides by its own threshold.",
    ),
]
ReadAll = Annotated[
    bool,
    Option("--read-all", help="Read every window of a long passage, not only those that rank highest. It is slower."),
]

# Choosing data.
Docs = Annotated[list[str] | None, Option(metavar="SRC", help=f"Documents to find the answers in. {DOCS_HELP}")]
Data = Annotated[list[str] | None, Option(metavar="SRC", help=f"Labelled questions. {SOURCE_HELP} Repeatable.")]
Eval = Annotated[
    list[str] | None,
    Option(metavar="SRC", help="Questions to test on, in place of a part held out from the data. Repeatable."),
]
ColumnOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="ingest.NAME=VALUE",
        help="Say how to read the data: which column holds what, as in ingest.columns.context=Body, or "
        "ingest.no_answer or ingest.answer_labels. Repeatable.",
    ),
]

# Describing a training run. These default to None, so that an option that is not given leaves --config's value alone.
Preset = Annotated[
    str | None,
    Option(
        metavar="PRESET",
        help="A named model and its settings. Transformers: tiny, fast or accurate. Models on word vectors: bilinear, "
        "affinity or coattention. By default, small data starts from a trained reader, and large data trains fast.",
    ),
]
From = Annotated[
    str | None,
    Option(
        "--from", metavar="MODEL", help="A trained model to fine-tune, such as champion, a version number or hf:NAME."
    ),
]
Mix = Annotated[
    list[str] | None,
    Option(metavar="SRC", help="Earlier training data to mix in, so that the model does not forget it. Repeatable."),
]
OptionalName = Annotated[str | None, Option(help=f"{_NAME_HELP} The default is {DEFAULT_NAME}.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="STAGE.NAME=VALUE", help="Change a setting, as in train.epochs=3. Repeatable."),
]
Config = Annotated[
    Path | None,
    Option(metavar="FILE", help="A YAML or TOML file of options and settings. The command line overrides it."),
]
