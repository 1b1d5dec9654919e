"""Cache keys change with what the code does, and with nothing else about it."""

import ast
import random

import pytest

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.cache import code_hash
from spanflow.tasks.cache.code_hash import code_digests, digest_and_imports
from spanflow.tasks.cache.keys import CacheKey

SOURCE = """
@dataclass
class Window:
    length: int = 3

def cut(text, width=2):
    if not text:
        raise ValueError("empty")
    return [text[start : start + width] for start in range(0, len(text), width)]
"""
REWORDED = '''
"""A docstring."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanflow import Reader

@dataclass
class Window:
    """Another."""

    length: int = 0x3  # a comment
    """One for a field."""

def cut(text: str, width: Any = 2) -> list[str]:
    log.info("Cutting %s.", text)
    if not (text):
        raise ValueError('empty')
    return [
        text[start:start+width]
        for start in range(0, len(text), width,)
    ]
'''
TRAIN = "spanflow.qa_model.training.train"


def source_digest(source):
    return digest_and_imports(source)[0]


def test_comments_docstrings_formatting_annotations_and_log_lines_change_no_digest():
    assert source_digest(REWORDED) == source_digest(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("width=2", "width=3"),
        ("width=2", "width=2.0"),
        ("width=2", "width='2'"),
        ("width=2", "width=None"),
        ("width=2", "*, width=2"),
        ("start + width", "start - width"),
        ("not text", "text"),
        ("length: int", "length: ClassVar[int]"),
        ("@dataclass\n", ""),
        ("\n    return", "\n        return"),
        ("    if not", "    print(text)\n    if not"),
        ("    if not", "    if TYPE_CHECKING:\n        pass\n    else:\n        width = 1\n    if not"),
    ],
)
def test_a_change_in_what_the_code_does_changes_its_digest(old, new):
    assert old in SOURCE
    assert source_digest(SOURCE.replace(old, new)) != source_digest(SOURCE)


def test_the_digest_is_the_same_on_every_version_of_python():
    """Workers compare their digests, and need not run the same Python."""
    assert source_digest(SOURCE + 'label = f"{cut!r:>{width}} {1.5}"') == "6fb69b7ae5ac52f831541da34f658cf2"


def test_changing_any_number_in_the_training_code_changes_its_digest_and_reformatting_does_not():
    rng = random.Random(0)
    changed_modules = 0
    for module, digest in code_digests(TRAIN).items():
        tree = ast.parse(code_hash._source_file(module).read_bytes())
        assert source_digest(ast.unparse(tree)) == digest
        assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign)]
        constants = [node for each in assignments for node in ast.walk(each) if isinstance(node, ast.Constant)]
        numbers = [constant for constant in constants if type(constant.value) in (int, float)]
        if numbers:
            rng.choice(numbers).value += 1
            assert source_digest(ast.unparse(tree)) != digest
            changed_modules += 1
    assert changed_modules > 20


def test_a_key_covers_the_modules_that_do_the_work_and_not_those_that_report():
    train = set(code_digests(TRAIN))
    evaluate = set(code_digests("spanflow.qa_model.evaluation.evaluate"))
    assert "spanflow.qa_model.training.loss" in train
    assert "spanflow.qa_model.training.int8.graph" in train  # which is imported only inside a function
    assert {"spanflow.qa_model.inference.reader", "spanflow.qa_model.models.transformer"} <= evaluate
    assert "spanflow.qa_model.training.loss" not in evaluate
    for reporting in ("qa_model.progress", "qa_model.evaluation.report", "tasks.worker.progress"):
        assert f"spanflow.{reporting}" not in train | evaluate


def test_a_worker_with_other_code_names_the_first_differences():
    here = CacheKey.for_code("train", module=TRAIN, libraries=["numpy"], inputs={"tokens": "a"})
    here.require_same(here.model_copy())
    older = here.model_copy(update={"code": dict.fromkeys(here.code, "older")})
    with pytest.raises(SpanflowError, match=rf"in code in spanflow\.qa_model.* and {len(here.code) - 8} more\."):
        older.require_same(here)
