"""`backend.util.settings`: AutoGPT's settings, read from the environment and from `.env`."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from blockhost.sdk.settings import DEFAULT_MAX_FILE_MB, Secrets, read_variables


class BehaveAs(StrEnum):
    LOCAL = "local"
    CLOUD = "cloud"


class AppEnvironment(StrEnum):
    LOCAL = "local"
    DEVELOPMENT = "dev"
    PRODUCTION = "prod"


class Config(BaseModel):
    """Settings that are not secret."""

    model_config = ConfigDict(defer_build=True)

    platform_base_url: str = ""
    frontend_base_url: str = ""
    behave_as: BehaveAs = BehaveAs.LOCAL
    app_env: AppEnvironment = AppEnvironment.LOCAL
    ollama_host: str = "localhost:11434"
    reddit_user_agent: str = "blockhost"
    enable_agent_input_subtype_blocks: bool = True
    enable_example_blocks: bool = False
    max_file_size_mb: int = DEFAULT_MAX_FILE_MB

    def __init__(self, **values: Any) -> None:
        variables = read_variables()
        found = {name: variables[name] for name in type(self).model_fields if variables.get(name)}
        super().__init__(**{**found, **values})


class Settings(BaseModel):
    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)

    config: Config = Field(default_factory=Config)
    secrets: Secrets = Field(default_factory=Secrets)
