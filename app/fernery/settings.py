"""Every setting, each read from the environment as FERNERY_<NAME>."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fernery.limits import MAX_MODEL_BYTES, Limits


def _split_at_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


_Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]
_Level = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_lower_case)]


class Settings(BaseSettings):
    """docs/settings.md says what each one does."""

    model_config = SettingsConfigDict(env_prefix="FERNERY_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("fernery-data")
    database_url: SecretStr | None = None
    blob_url: str | None = None

    api_key: SecretStr | None = None
    allowed_hosts: _Names = ()
    allowed_origins: _Names = ()
    log_level: _Level = "info"

    max_upload_bytes: PositiveInt = 8 << 30
    max_json_bytes: PositiveInt = 1 << 20
    max_model_bytes: PositiveInt = MAX_MODEL_BYTES
    max_output_bytes: PositiveInt = 1 << 30
    max_extraction_bytes: PositiveInt = 20 << 30
    max_pixels: PositiveInt = Limits.max_pixels
    max_file_bytes: PositiveInt = Limits.max_file_bytes
    max_unpacked_bytes: PositiveInt = Limits.max_unpacked_bytes
    max_files: PositiveInt = Limits.max_files
    max_items: PositiveInt = Limits.max_items
    max_running_requests: PositiveInt = 4
    max_waiting_requests: NonNegativeInt = 256
    max_waiting_jobs: PositiveInt = 200
    max_job_cost: PositiveFloat = 24 * 3600

    max_job_attempts: PositiveInt = 5
    heartbeat_timeout: PositiveFloat = 15
    job_niceness: NonNegativeInt = 10
    model_cache_bytes: PositiveInt = 512 << 20

    @property
    def limits(self) -> Limits:
        return Limits(**{limit.name: getattr(self, limit.name) for limit in fields(Limits)})
