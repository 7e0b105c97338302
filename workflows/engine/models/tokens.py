"""How many tokens a request to a model may use, and how many it did."""

import math
from typing import Any

from plumbing import json_text
from protocol.chat.completions import Completion
from workflows.engine.metering import Forecast, Tokens

BYTES_PER_TOKEN = 4  # in English prose. It serves where a server reports nothing
TOKENS_PER_MEDIA_FILE = 1000
TEMPLATE_TOKENS = 256  # that a server may put around the messages
UNBOUNDED_OUTPUT = 16_384  # is held for a request that sets no limit on its answer
OUTPUT_LIMIT_KEYS = ("max_tokens", "max_completion_tokens")
LARGEST_COUNT = 2**31 - 1  # that an invocation's column takes


def forecast(body: dict[str, Any]) -> Forecast:
    """No token of text is shorter than a byte, so a request's size bounds its input."""
    size = len(json_text.encode(body))
    media = _media_parts(body)
    text_size = size - len(json_text.encode(media))
    estimate = _estimate(text_size) + TOKENS_PER_MEDIA_FILE * len(media)
    limits = [body[key] for key in OUTPUT_LIMIT_KEYS if _is_count(body.get(key))]
    at_most = Tokens(max(size, estimate) + TEMPLATE_TOKENS, max(limits, default=UNBOUNDED_OUTPUT))
    return Forecast(Tokens(estimate, 0, is_estimate=True), at_most)


def used(completion: Completion, expected: Forecast) -> Tokens:
    """The server's own figures, and estimates for those that it has not given."""
    usage = completion.usage
    written = _estimate(completion.size)
    # Some proxies fill in zeros for figures that they do not have.
    input_tokens = usage.prompt_tokens if _is_count(usage.prompt_tokens) else None
    output_tokens = usage.completion_tokens if _is_count(usage.completion_tokens) else None
    if input_tokens is None:
        return Tokens(expected.unanswered.input, output_tokens or written, is_estimate=True)
    # Some servers leave reasoning out of the completion's tokens. It is in the total, and is billed as output.
    if _is_count(usage.total_tokens) and usage.total_tokens > input_tokens + (output_tokens or 0):
        output_tokens = usage.total_tokens - input_tokens
    details = usage.prompt_tokens_details if isinstance(usage.prompt_tokens_details, dict) else {}
    cached = min(details["cached_tokens"], input_tokens) if _is_count(details.get("cached_tokens")) else 0
    return Tokens(input_tokens, output_tokens or written, cached, is_estimate=not output_tokens and written > 0)


def _media_parts(body: dict[str, Any]) -> list[Any]:
    contents = [message["content"] for message in body["messages"] if isinstance(message.get("content"), list)]
    return [part for parts in contents for part in parts if part.get("type") in ("image_url", "input_audio", "file")]


def _estimate(size: int) -> int:
    return math.ceil(size / BYTES_PER_TOKEN)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 < value <= LARGEST_COUNT
