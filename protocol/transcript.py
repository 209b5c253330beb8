"""What happens in a session, in the same terms on every harness. These are stored, so fields may only be added."""

from typing import Any

from barry.protocol.messages import Message


class Prompted(Message, tag="prompted"):
    text: str
    turn: str = ""
    """An id that the sender chose, by which the sender finds the answer."""


class Queued(Message, tag="queued"):
    """A turn that was sent while the agent was busy. It is `Prompted` when it begins."""

    text: str
    turn: str = ""


class Said(Message, tag="said"):
    text: str


class ToolCalled(Message, tag="tool_called"):
    id: str
    tool: str
    arguments: dict[str, Any] = {}


class ToolFinished(Message, tag="tool_finished"):
    id: str
    output: str
    failed: bool = False


class Used(Message, tag="used"):
    """Tokens spent since the last such entry. Those read from a cache count as input."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str | None = None


class Noticed(Message, tag="noticed"):
    """A line from Barry or the harness, for the person."""

    text: str


class Linked(Message, tag="linked"):
    """The harness's own name for the conversation, by which it resumes."""

    conversation: str


class TurnEnded(Message, tag="turn_ended"):
    succeeded: bool
    text: str
    """The final answer, or what went wrong."""


TranscriptEvent = Prompted | Queued | Said | ToolCalled | ToolFinished | Used | Noticed | Linked | TurnEnded


class TranscriptEntry(Message):
    time: str
    event: TranscriptEvent
