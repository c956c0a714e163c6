"""Blocks whose schemas are hard on a code generator."""

from enum import Enum, IntEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypeAliasType

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    BlockType,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
)

NASTY = (
    "Ends a comment */ and opens /* one; `ticks` ``twice`` '' ${x} \\ \"quoted\"\n\n"
    "Looks Like A Heading\n\n  - a list\n\tindented code\n+build ignore\n//go:build ignore\n"
    "@ts-expect-error\r[link]: http://example.invalid\u2028func init() { panic(1) }\0\ufeff\u202e"
)


class Mood(Enum):
    """How it went."""

    GOOD = "very good"
    DASHED = "very-good"
    EMPTY = ""
    PLUS = "+"
    MINUS = "-"
    DIGIT = "1st"
    WIDE = "名前 🙂"
    NASTY = NASTY


class Level(IntEnum):
    LOW = -1
    HIGH = 9007199254740993


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []
    next: "Tree | None" = None


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    name: str


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str


class Sum(BaseModel):
    op: Literal["+"]
    left: "Sum | Product | int"


class Product(BaseModel):
    left: "Sum | Product | int"
    op: Literal["*"]


class Settings(BaseModel):
    retries: int | None = 3
    blob: bytes = b"x"


class Odd(BaseModel):
    model_config = ConfigDict(extra="allow")

    comma: str = Field(alias='a,"b`')
    dash: int = Field(alias="-")
    wide: bool = Field(alias="名前", default=False)
    marshal: str = Field(alias="marshalJSON", default="")
    user_id: int = 0
    userId: int = 0
    extra: str = ""


class Client(BaseModel):
    """Has the name of something that the bindings import."""

    option: str


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Nest = TypeAliasType("Nest", "int | list[Nest]")


class Values(BaseModel):
    type: str = SchemaField(description=NASTY)
    tags: list[str]
    count: int = 7
    small: int = SchemaField(default=1, ge=0, le=10)
    huge: int = SchemaField(default=1, ge=0, le=10**30)
    flag: bool = True
    mood: Mood = Mood.GOOD
    level: Level = Level.LOW
    func: Literal["a b", "c"] = "c"
    mixed: Literal["auto", 1, True] = "auto"
    either: float | int | str | None = None
    data: bytes = b"default"
    tree: Tree | None = None
    pets: list[Pet] = []
    formula: Sum | Product | None = None
    settings: Settings = Settings()
    pair: tuple[str, int] = ("a", 1)
    scores: dict[Mood, float] = {}
    odd: Odd | None = None
    client: Client | None = None
    nest: Nest = 0
    anything: Any = None


class Described:
    def __init__(self, **settings):
        Block.__init__(
            self,
            id=f"id of {type(self).__name__}",
            description=self.__doc__,
            input_schema=getattr(self, "Input", BlockSchemaInput),
            output_schema=getattr(self, "Output", BlockSchemaOutput),
            **settings,
        )


class MirrorBlock(Described, Block):
    __doc__ = NASTY

    class Input(BlockSchemaInput, Values):
        pass

    class Output(BlockSchemaOutput):
        result: Values = SchemaField(description=NASTY)
        given: list[str] = SchemaField(description="The inputs that the caller set.")
        pet: Pet
        raw: bytes
        whole: int

    async def run(self, input_data, **_):
        yield "given", sorted(input_data.model_fields_set)
        yield "result", Values.model_construct(**dict(input_data))
        for pet in input_data.pets:
            yield "pet", pet
        yield "raw", input_data.data
        yield "whole", 4.0


class PowerBlock(Described, Block):
    """Raises two to a power."""

    class Input(BlockSchemaInput):
        exponent: int

    class Output(BlockSchemaOutput):
        power: int
        tree: Tree

    async def run(self, input_data, **_):
        yield "tree", Tree(label="first")
        if input_data.exponent < 0:
            raise ValueError("The exponent is negative")
        yield "power", 2**input_data.exponent


class KeyLengthBlock(Described, Block):
    """Measures a key."""

    class Input(BlockSchemaInput):
        credentials: CredentialsMetaInput[Literal["acme"], Literal["api_key"]] = CredentialsField()
        spare_credentials: CredentialsMetaInput = CredentialsField(default=None)

    class Output(BlockSchemaOutput):
        length: int

    def __init__(self):
        super().__init__(is_sensitive_action=True)

    async def run(self, input_data, *, credentials, **_):
        yield "length", len(credentials.api_key.get_secret_value())


class Attachment(BaseModel):
    content: File
    preview: File | None = None


class JoinFilesBlock(Described, Block):
    """Joins files."""

    class Input(BlockSchemaInput):
        first: File
        more: list[File] = SchemaField(default_factory=list)
        attachment: Attachment | None = None
        last: File | None = None

    class Output(BlockSchemaOutput):
        joined: File
        attachment: Attachment

    async def run(self, input_data, **_):
        attached = input_data.attachment and input_data.attachment.content
        files = filter(None, [input_data.first, *input_data.more, attached, input_data.last])
        joined = File.from_bytes(b"".join(file.path.read_bytes() for file in files), "all.txt")
        yield "joined", joined
        yield "attachment", Attachment(content=joined)


class FreeBlock(Described, Block):
    """Yields on a pin that it does not declare."""

    class Output(BlockSchemaOutput):
        declared: int

    def __init__(self):
        super().__init__(block_type=BlockType.AGENT)

    async def run(self, input_data, **_):
        yield "surprise", "text"


class Free_Block(Described, Block):
    """Has no inputs, no pins, and nearly another block's name."""

    async def run(self, input_data, **_):
        return
        yield
