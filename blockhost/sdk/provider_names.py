"""The names of the services that credentials belong to."""

from enum import EnumType, StrEnum, auto
from typing import TYPE_CHECKING, Any, Self

from pydantic_core import core_schema


class _OpenEnum(EnumType):
    if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt member.

        def __getattr__(cls, name):
            if name.isupper() and not name.startswith("_"):
                return cls(name.lower())
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class ProviderName(StrEnum, metaclass=_OpenEnum):
    """The well-known providers. `ProviderName("any-other")` works too.

    So does `ProviderName.ANY_OTHER`, because AutoGPT keeps adding members, and a missing one would
    fail every file that imports its user. `blockhost check` reports such a member.
    """

    AIML_API = auto()
    ANTHROPIC = auto()
    APOLLO = auto()
    COMPASS = auto()
    DATABASE = auto()
    DISCORD = auto()
    D_ID = auto()
    E2B = auto()
    ELEVENLABS = auto()
    ENRICHLAYER = auto()
    FAL = auto()
    GITHUB = auto()
    GOOGLE = auto()
    GOOGLE_MAPS = auto()
    GROQ = auto()
    HTTP = auto()
    HUBSPOT = auto()
    IDEOGRAM = auto()
    JINA = auto()
    LLAMA_API = auto()
    MCP = auto()
    MEDIUM = auto()
    MEM0 = auto()
    NOTION = auto()
    NVIDIA = auto()
    OLLAMA = auto()
    OPENAI = auto()
    OPENWEATHERMAP = auto()
    OPEN_ROUTER = auto()
    PINECONE = auto()
    REDDIT = auto()
    REPLICATE = auto()
    REVID = auto()
    SCREENSHOTONE = auto()
    SLANT3D = auto()
    SMARTLEAD = auto()
    SMTP = auto()
    TELEGRAM = auto()
    TODOIST = auto()
    TWITTER = auto()
    UNREAL_SPEECH = auto()
    V0 = auto()
    WEBSHARE_PROXY = auto()
    ZEROBOUNCE = auto()

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = value.upper()
        member._value_ = value
        return member

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "description": "The service that the credential is for."}
