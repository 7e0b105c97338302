"""Sending one request to a model: adapting the request if the server refuses it, and waiting if the server is busy."""

import random
import re
import time
from functools import partial
from typing import Any

from audit.previews import masked
from plumbing import json_text
from protocol.a2a.card import BEARER
from protocol.chat.completions import Completion, complete
from protocol.chat.errors import ModelError
from protocol.chat.reasoning import TextStart
from protocol.guardrails.tasks import screen_error
from protocol.types import Message, State
from registry.model_adaptations import adapt, next_adaptation, quirks_of
from registry.models import LanguageModel
from registry.specs import recorded_address, value_of
from workflows.engine.effects import SideEffect
from workflows.engine.models import tokens
from workflows.engine.models.files import (
    Chat,
    media_in,
    parts_of_chat,
    request_messages,
    shown_messages,
    unsupported_file,
)
from workflows.engine.streaming import Stream
from workflows.engine.targets import Route
from workflows.runs.outcomes import Failure, StepError

GAVE_UP_WAITING = (504, 524)
MAX_WAITS = 4
FIRST_WAIT_SECONDS = 1.0  # doubled each time, unless the server says how long to wait
_ABOUT_MEDIA = re.compile(
    r"image|audio|\bfiles?\b|\bpdf\b|vision|multi-?modal|media.type|mime|message format"
    r"|content.{0,20}(type|part|must be a string)",
    re.IGNORECASE,
)
# OpenRouter says this with 404, and llama.cpp and Ollama with 500.
_NO_SUCH_INPUT = re.compile(r"(image|audio|file) input", re.IGNORECASE)


class ModelRequest:
    """One step's request to a model.

    The step's state holds the adaptations that are being tried and the waits so far, so that a run which is parked
    or taken over goes on where it was.
    """

    def __init__(self, route: Route[LanguageModel], request: dict[str, Any], hops: int, stream: bool) -> None:
        attempt = route.attempt
        self.route = route
        self.attempt = attempt
        self.state = attempt.state
        self.guard = route.guard
        self.request = request | {"messages": self.guard.requests.value(request["messages"])}
        self.stream = stream
        model = route.target
        self.spec = model.spec
        self.quirks = quirks_of(model)
        self.server_error: ModelError | None = None
        shown = shown_messages(self.request["messages"])
        attempt.show_input(self._body(shown))
        self.side_effect = SideEffect(
            attempt,
            idempotent=True,
            hops=hops + 1,
            route=route,
            kind="model",
            agent=model.name,
            skill=value_of(self.spec.model),
            address=recorded_address(self.spec.base_url),
            input_preview=masked(shown[-1]["content"]),
        )
        assert self.side_effect.meter
        self.meter = self.side_effect.meter

    def send(self) -> dict[str, Any]:
        """Send the request until the server accepts it, and return the assistant's message."""
        if self.guard:
            self.side_effect.check_request(Message("user", parts_of_chat(self.request["messages"])))
        while True:
            if self.state.busy_until is not None:
                self.attempt.wait(until=self.state.busy_until)
            body = self._body(request_messages(self.request["messages"], not self.state.without_optional_media))
            adaptations = self.quirks.adaptations.union(self.state.adaptations)
            adapted = adapt(body, adaptations)
            self.meter.forecast = tokens.forecast(adapted)
            try:
                completion = self.side_effect.send(partial(self._deliver, adapted))
            except StepError as error:
                if not self._prepare_another_try(error.failure, body, adaptations):
                    raise
                self.attempt.save()
            else:
                self._record_quirks(adapted, completion)
                return self._finish(completion)

    def _body(self, messages: Chat) -> dict[str, Any]:
        """The recipe's own settings win over `extra_body`, except that a null there leaves the key out."""
        extra_body = self.spec.extra_body
        body: dict[str, Any] = {"model": value_of(self.spec.model)}
        if self.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        body |= extra_body | self.request | {"messages": messages}
        return {key: value for key, value in body.items() if extra_body.get(key, value) is not None}

    def _deliver(self, body: dict[str, Any]) -> Completion:
        execution = self.attempt.execution
        base_url = self.spec.base_url
        self.server_error = None
        self.side_effect.transport = execution.catalog.transport(
            base_url, self.spec.credential, self.attempt.deadline, [BEARER]
        )
        client = self.side_effect.transport.client()
        client.headers.update(self.spec.headers)
        client.headers.update({"Idempotency-Key": self.attempt.idempotency_key} | self.side_effect.headers())
        completion = Completion(Stream(execution, self.stream, guard=self.guard).write, self.quirks.opening)
        try:
            return complete(client, value_of(base_url), body, completion)
        except ModelError as error:
            self.server_error = error  # SideEffect passes on only the error's code and message
            raise
        finally:
            self._count_tokens(completion)

    def _count_tokens(self, completion: Completion) -> None:
        """A request that a server answers with an error is not billed, unless a proxy has only given up waiting."""
        assert self.meter.forecast
        error = self.server_error
        has_begun = completion.has_choice or completion.usage.prompt_tokens
        if error and not has_begun and error.http_status not in GAVE_UP_WAITING:
            self.meter.refund()
        else:
            self.meter.count(tokens.used(completion, self.meter.forecast))

    # After an error

    def _prepare_another_try(self, failure: Failure, body: dict[str, Any], adaptations: frozenset[str]) -> bool:
        error = self.server_error
        self.server_error = None
        if self.route.next_fallback():
            return False
        if failure.code == "resting" and self.state.busy_waits:  # the busy spell that it waits out caused the rest
            return self._plan_wait(failure.retry_after)
        if error is None:
            return False
        if error.is_busy:
            return self._plan_wait(error.retry_after)
        adaptation = next_adaptation(body, adaptations, error.explanation) if error.is_bad_request else None
        if adaptation:
            self.state.adaptations.append(adaptation)
        elif not self._leave_out_media(error):
            return False
        self.attempt.retry_state.idempotency_key = ""  # another body needs another Idempotency-Key
        return True

    def _plan_wait(self, retry_after: float | None) -> bool:
        waits = self.state.busy_waits
        seconds = FIRST_WAIT_SECONDS * 2**waits if retry_after is None else retry_after
        until = time.time() + seconds * random.uniform(1, 1.25)
        if waits >= MAX_WAITS or until >= self.attempt.deadline():
            return False
        self.state.busy_waits += 1
        self.state.busy_until = until
        return True

    def _leave_out_media(self, error: ModelError) -> bool:
        """If the server refused media, drop the optional files and return True, or fail and name the caller's files."""
        pattern = _ABOUT_MEDIA if error.is_bad_request else _NO_SUCH_INPUT
        if error.http_status != 413 and not pattern.search(error.explanation):
            return False
        messages = self.request["messages"]
        if media_in(messages, "optional_files") and not self.state.without_optional_media:
            self.state.without_optional_media = True
            return True
        files = media_in(messages, "files")
        if files:
            raise unsupported_file(
                files, "Its server refused: the kind is not one that it reads, or a file is too large or damaged."
            )
        return False

    # After a reply

    def _record_quirks(self, body: dict[str, Any], completion: Completion) -> None:
        self.quirks.adaptations |= frozenset(self.state.adaptations)
        opening = completion.opening()
        # A model that is forced to write JSON cannot reason first, so such a reply does not show whether it would.
        if opening is TextStart.IN_REASONING or "response_format" not in body:
            self.quirks.opening = opening

    def _finish(self, completion: Completion) -> dict[str, Any]:
        replies = self.guard.replies
        message = replies.value(completion.message())
        failure = completion.failure(may_be_cut="max_tokens" in self.request)
        if failure:
            screen_error(replies, failure)
        calls = [call["function"] for call in message.get("tool_calls", ())]
        self.side_effect.close(
            State.FAILED if failure else State.COMPLETED,
            error=f"{failure.code}: {failure.message}" if failure else "",
            output_preview=masked(replies.text(completion.answer()) or (json_text.dumps(calls) if calls else "")),
        )
        self.attempt.reset_retry_state()  # a retry after this asks for a new answer
        if failure:
            raise failure
        return message
