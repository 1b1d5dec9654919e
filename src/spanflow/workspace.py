"""The workspace: the folder where spanflow keeps things, and the `SPANFLOW_` variables that configure a machine."""

import os
from pathlib import Path
from typing import ClassVar

import platformdirs
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, Json, SecretStr, field_validator

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json

# No telemetry and no chatter. These libraries read their environment when they are imported.
_LIBRARY_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a uv.lock in the working folder goes into each version, tokens and all
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # its own seven take four minutes; the tasks retry instead
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
for _name, _value in _LIBRARY_DEFAULTS.items():
    os.environ.setdefault(_name, _value)


class Workspace(BaseModel):
    """This machine's settings, each read from `SPANFLOW_` and its name. None enters a cache key, a param or a tag."""

    model_config = ConfigDict(hide_input_in_errors=True)

    OWN: ClassVar = ("cache", "registry", "prefect", "logs", "stack.json")  # what spanflow itself writes in `home`

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("spanflow"))
    store: str | None = None  # a copy of the cache that workers share, such as s3://bucket/cache
    mirror: str | None = None  # where to get SQuAD
    webhook: SecretStr | None = None
    serve_token: SecretStr | None = None  # what callers of `spanflow serve` must send
    torchrun: str | None = None  # its arguments
    device: str = "auto"
    offload_seconds: float = 60  # inference that would take longer on this CPU goes to the gpu pool
    retry_seconds: Json[list[float]] = [5, 30, 120]

    def __init__(self) -> None:
        """A run makes hundreds of these, and pydantic-settings would copy the whole environment for each."""
        variables = {name: os.environ.get(f"SPANFLOW_{name.upper()}") for name in type(self).model_fields}
        try:
            super().__init__(**{name: value for name, value in variables.items() if value})
        except ValueError as error:
            cause = " ".join(str(error).splitlines()[:3])
            raise SpanflowError(f"A SPANFLOW_ variable has a wrong value. {cause}") from None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def database(self) -> Path:
        return self.home / "registry" / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.home / "registry" / "artifacts"

    @property
    def prefect_home(self) -> Path:
        return self.home / "prefect"

    @property
    def logs(self) -> Path:
        return self.home / "logs"

    @property
    def stack_file(self) -> Path:
        return self.home / "stack.json"

    def lock(self, name: str) -> FileLock:
        """A lock between the processes of this machine. The system frees it when its holder dies."""
        return FileLock(self.home / "locks" / f"{name}.lock")

    def stack(self) -> dict[str, str]:
        """The addresses of the servers of `spanflow up`, if it is running: it holds the "stack" lock while it does."""
        if not self.stack_file.exists():
            return {}
        with self.lock("stack-probe"):  # or two who look at once could take each other for the stack
            try:
                with self.lock("stack").acquire(blocking=False):
                    return {}
            except Timeout:
                return read_json(self.stack_file)

    def address(self, variable: str) -> str | None:
        """The value of PREFECT_API_URL or MLFLOW_TRACKING_URI: from the environment, or else from `spanflow up`."""
        return os.environ.get(variable) or self.stack().get(variable)
