"""The labels that describe a block in a catalogue."""

import builtins
from enum import Enum

from pydantic import BaseModel, ConfigDict


class BlockType(Enum):
    """Only a STANDARD block's outputs are checked against its schema."""

    STANDARD = "Standard"
    INPUT = "Input"
    OUTPUT = "Output"
    NOTE = "Note"
    WEBHOOK = "Webhook"
    WEBHOOK_MANUAL = "Webhook (manual)"
    AGENT = "Agent"
    AI = "AI"
    AYRSHARE = "Ayrshare"
    HUMAN_IN_THE_LOOP = "Human In The Loop"
    MCP_TOOL = "MCP Tool"


class BlockCategory(Enum):
    AI = "Calls a language model or another learned model."
    SOCIAL = "Reads from or posts to social networks."
    TEXT = "Reads, changes or produces text."
    SEARCH = "Finds information on the web or in an index."
    BASIC = "Does a small general job."
    INPUT = "Brings a value into a workflow."
    OUTPUT = "Hands a result out of a workflow."
    LOGIC = "Decides, compares or repeats."
    COMMUNICATION = "Sends or receives mail and messages."
    DEVELOPER_TOOLS = "Works with code and the services around it."
    DATA = "Reads, reshapes or stores structured data."
    HARDWARE = "Talks to a physical device."
    AGENT = "Runs or directs another agent."
    CRM = "Keeps records of customers and deals."
    SAFETY = "Screens content or guards an action."
    PRODUCTIVITY = "Works with documents, calendars and tasks."
    ISSUE_TRACKING = "Works with tickets and bug reports."
    MULTIMEDIA = "Makes or edits images, sound and video."
    MARKETING = "Runs or measures campaigns."

    def dict(self) -> builtins.dict[str, str]:
        return {"category": self.name, "description": self.value}


class ContributorDetails(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
