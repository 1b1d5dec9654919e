"""The fields file of `extract`, which maps each column's name to its question, and the columns that it makes."""

import re
from collections.abc import Mapping

import yaml

from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.errors import SpanflowError

Fields = Mapping[str, str]
EVIDENCE_COLUMNS = {"score": float, "page": int, "evidence": str}  # each field has these too, after its name and "_"
_MAX_FIELDS = 1000
_MAX_FILE_BYTES = 1_000_000
_EXAMPLE = "Write a line for each column, such as `supplier: Who is the supplier?`."
_CUT_AT_A_HASH = re.compile(r" +#[^\s#]")


def parse_fields(content: bytes, name: str) -> dict[str, str]:
    """Read a fields file. Names and questions stay as they are written, so `no` and `007` are text."""
    if len(content) > _MAX_FILE_BYTES:
        raise SpanflowError(f"{name} is too large to be a file of fields. {_EXAMPLE}")
    try:
        text = content.decode("utf-8-sig")
        root = yaml.compose(text, yaml.BaseLoader)
    except UnicodeDecodeError:
        raise SpanflowError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise SpanflowError(
            f"{name} is not YAML{where}. {_EXAMPLE} Indent with no tabs, and put quotes around a question with a colon."
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise SpanflowError(f"{name} does not map names to questions. {_EXAMPLE}")

    fields: dict[str, str] = {}
    for key, value in root.value:
        line = f"{name}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise SpanflowError(f"In {line}, a field is not one name with one question. {_EXAMPLE}")
        if key.value in fields:
            raise SpanflowError(f"In {line}, the field {key.value!r} is named a second time.")
        if not value.style and _CUT_AT_A_HASH.match(text, value.end_mark.index):
            raise SpanflowError(f"In {line}, YAML would end the question at the #. Put quotes around it.")
        fields[key.value] = " ".join(value.value.split())
    return fields


def table_columns(fields: Fields) -> dict[str, type]:
    """The table's columns and their types: the file, the answers, the error, and then the evidence for each answer."""
    if not 1 <= len(fields) <= _MAX_FIELDS:
        raise SpanflowError(f"There must be from 1 to {_MAX_FIELDS:,} fields. {_EXAMPLE}")
    for name, question in fields.items():
        if not all(isinstance(text, str) and text.strip() and not has_surrogate(text) for text in (name, question)):
            raise SpanflowError(f"The field {name!r} needs a name and a question, both as text. {_EXAMPLE}")

    columns: list[tuple[str, type]] = [(name, str) for name in ("file", *fields, "error")]
    columns += [(f"{name}_{detail}", kind) for name in fields for detail, kind in EVIDENCE_COLUMNS.items()]
    names = [name for name, _ in columns]
    for name in fields:
        if names.count(name) > 1:
            raise SpanflowError(f"The table has a column {name!r} of its own. Give that field another name.")
    return dict(columns)
