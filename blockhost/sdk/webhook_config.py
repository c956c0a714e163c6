"""How a block declares that an outside event starts it."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from blockhost.sdk.provider_names import ProviderName
from blockhost.sdk.schema import BlockSchema


class BlockManualWebhookConfig(BaseModel):
    """A webhook that a person sets up at the provider. The event arrives in the input `payload`."""

    model_config = ConfigDict(defer_build=True)

    provider: ProviderName
    webhook_type: str
    event_filter_input: str = ""
    """The name of an input that is a model of booleans, one for each event."""
    event_format: str = "{event}"
    """The format that turns the name of such a boolean into the provider's name for the event."""


class BlockWebhookConfig(BlockManualWebhookConfig):
    """A webhook that is registered through the provider's API, with the block's credential."""

    resource_format: str


def check_webhook_inputs(config: BlockManualWebhookConfig, inputs: type[BlockSchema]) -> None:
    """Raises an error if the block lacks an input that its webhook needs."""
    owner = inputs.__qualname__
    if isinstance(config, BlockWebhookConfig):
        count = len(inputs.get_credentials_fields())
        if count != 1:
            problem = ValueError if count else TypeError
            raise problem(f"{owner} needs exactly one credentials field to register its webhook")
    if config.event_filter_input:
        field = inputs.model_fields.get(config.event_filter_input)
        if field is None or not _is_model_of_booleans(field.annotation):
            raise NotImplementedError(
                f"{owner}.{config.event_filter_input} must be a model that has only bool fields"
            )
    if "payload" not in inputs.model_fields:
        raise TypeError(f"{owner} needs an input called payload, for the body of the event")


def _is_model_of_booleans(annotation: Any) -> bool:
    if not (isinstance(annotation, type) and BaseModel in annotation.__mro__):
        return False
    model: Any = annotation
    return all(field.annotation is bool for field in model.model_fields.values())


def selects_event(config: BlockManualWebhookConfig, inputs: dict[str, Any], event: str) -> bool:
    if not config.event_filter_input:
        return True
    chosen = inputs.get(config.event_filter_input)
    if not chosen:
        raise ValueError(f"The event filter {config.event_filter_input} is empty")
    names = [name for name, wanted in dict(chosen).items() if wanted is True]
    return any(config.event_format.format(event=name) == event for name in names)
