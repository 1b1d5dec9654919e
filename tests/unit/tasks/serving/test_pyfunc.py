"""What goes into the MLflow model that a version stores."""

from spanflow.tasks.serving.pyfunc import save_pyfunc
from tests.support.data import BUNDLES


def test_nothing_from_the_working_folder_is_stored(tmp_path, monkeypatch):
    project = tmp_path / "project"
    project.mkdir()
    for name in ("uv.lock", "pyproject.toml", ".python-version"):
        (project / name).write_text("# token: s3cret\n")
    monkeypatch.chdir(project)
    save_pyfunc(BUNDLES / "int8", tmp_path / "model")
    stored = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert stored and not [path.name for path in stored if b"s3cret" in path.read_bytes()]
