"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print one JSON object, and all else on stderr.")]
Name = Annotated[str, Option(help="The model's name in the registry.")]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A version, an alias, a models:/ URI, a bundle folder or hf:NAME.")
]
Abstain = Annotated[bool, Option("--abstain", help="Let an hf: reader give no answer. A version knows for itself.")]
Data = Annotated[
    list[str] | None,
    Option(metavar="SRC", help="squad, squad-v2, sample, a path, a folder, a glob, a URL or hf:NAME. Repeatable."),
]
Eval = Annotated[list[str] | None, Option(metavar="SRC", help="A test set, in place of a split of the data.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="STAGE.NAME=VALUE", help="Change a setting. Repeatable.")]
ColumnChanges = Annotated[
    list[str] | None, Option("--set", metavar="ingest.columns.ROLE=NAME", help="Name a column. Repeatable.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="YAML or TOML with these options and settings.")]
Preset = Annotated[
    str | None, Option(metavar="PRESET", help="tiny, fast (the default), accurate, bilinear, affinity or coattention.")
]
From = Annotated[
    str | None, Option("--from", metavar="MODEL", help="A trained model to go on from: champion, a version or hf:NAME.")
]
Mix = Annotated[list[str] | None, Option(metavar="SRC", help="Earlier data to mix in, so that it is not forgotten.")]
NewName = Annotated[str | None, Option(help="The model's name in the registry; spanflow by default.")]
