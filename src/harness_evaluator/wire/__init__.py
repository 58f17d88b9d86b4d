"""The providers' wire APIs as pure functions: bytes in, records out."""

from harness_evaluator.wire.apis import (
    Answer as Answer,
    Meter as Meter,
    Question as Question,
    endpoint as endpoint,
    error_body as error_body,
    question as question,
    read_answer as read_answer,
    read_prompt as read_prompt,
    read_reply as read_reply,
    read_request as read_request,
    reread as reread,
    screen_request as screen_request,
)
from harness_evaluator.wire.chat import with_usage_requested as with_usage_requested
from harness_evaluator.wire.conversation import (
    CapturedConversation as CapturedConversation,
    Exchange as Exchange,
    Purpose as Purpose,
    Thread as Thread,
    Turn as Turn,
)
from harness_evaluator.wire.records import (
    Api,
    Endpoint as Endpoint,
    Message as Message,
    Prompt as Prompt,
    Reading as Reading,
    RequestFacts as RequestFacts,
    Tool as Tool,
    ToolCall as ToolCall,
    Usage,
)

__all__ = ["Api", "Usage"]
