"""A request in a session, during which the server may ask questions of its own.

Up to 2025-11-25, a tool that asks something keeps its call open until the answer is posted. The question comes on the
call's stream, or on the session's own. Each stream is read by a thread, and the calling thread gets the answers.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from protocol.errors import CallError
from protocol.event_stream import interruptible, is_event_stream
from protocol.fields import Fields
from protocol.mcp.client.connection import Connection, Request
from protocol.mcp.elicitation import ELICITATION, Elicitation, read_elicitation
from protocol.mcp.names import Json

LISTENING_SECONDS = 1  # for the session's stream to open, before the request is sent without it
CONFLICT_PAUSE = 0.01


@dataclass
class OpenQuestion:
    request_id: Any
    elicitation: Elicitation
    withdrawn: Future[None] = field(default_factory=Future)  # done once the server has stopped waiting

    def withdraw(self) -> None:
        with suppress(InvalidStateError):
            self.withdrawn.set_result(None)


# Gives the response to a question, or None if the question was withdrawn first.
Answerer = Callable[[OpenQuestion], Json | None]


class OpenCall:
    def __init__(self, connection: Connection, request: Request, answer: Answerer) -> None:
        self.connection = connection
        self.request = request
        self.answer = answer
        self._result: Future[Fields] = Future()
        self._asked: list[OpenQuestion] = []
        self._unanswered: SimpleQueue[OpenQuestion | None] = SimpleQueue()  # None follows the result
        self._over: Future[None] = Future()

    def run(self) -> Fields:
        try:
            if self.connection.session.id:
                is_listening = threading.Event()
                _start_thread(self._listen, is_listening)
                is_listening.wait(LISTENING_SECONDS)
            _start_thread(self._read_reply)
            for question in iter(self._unanswered.get, None):
                self._settle(question)
            return self._result.result()
        except BaseException as error:
            if not (isinstance(error, CallError) and (error.nothing_ran or error.rpc_code)):
                self._cancel()
            raise
        finally:
            self._over.set_result(None)

    def _settle(self, question: OpenQuestion) -> None:
        response = None if question.withdrawn.done() else self.answer(question)
        if response is None:
            return
        question.withdraw()
        try:
            self.connection.respond(question.request_id, response)
        except CallError as error:
            if not self._result.done():
                message = f"The server did not take the answer to its question. {error.message}"
                raise CallError("disconnected", message, retryable=True) from None

    def _cancel(self) -> None:
        """In a session, closing a stream does not cancel its request."""
        with suppress(CallError):
            self.connection.notify("notifications/cancelled", {"requestId": self.request.id})
            for question in self._asked:
                if not question.withdrawn.done():
                    self.connection.respond(question.request_id, {"action": "cancel"})

    def _read_reply(self) -> None:
        try:
            self._result.set_result(self.connection.request(self.request, self._on_message))
        except BaseException as error:
            self._result.set_exception(error)
        for question in self._asked:
            question.withdraw()
        self._unanswered.put(None)

    def _listen(self, is_listening: threading.Event) -> None:
        """A server need not offer this stream, so no failure of it fails the call."""
        give_up_at = time.time() + LISTENING_SECONDS
        while time.time() < give_up_at:
            try:
                self._read_session_stream(is_listening)
            except CallError as error:
                if error.http_status == 409:  # The server has yet to notice that the last call's stream is closed.
                    time.sleep(CONFLICT_PAUSE)
                    continue
            break
        is_listening.set()

    def _read_session_stream(self, is_listening: threading.Event) -> None:
        with self.connection.open_stream() as response, interruptible(response) as interrupt:
            is_listening.set()
            self._over.add_done_callback(lambda _: interrupt())
            if is_event_stream(response):
                for message in self.connection.messages_in(response):
                    self._on_message(message)

    def _on_message(self, message: Fields) -> None:
        method = message.text("method")
        params = message.section("params")
        if method == ELICITATION and message.get("id") is not None:
            question = OpenQuestion(message.get("id"), read_elicitation(params))
            self._asked.append(question)
            if not self._result.done():
                self._unanswered.put(question)
        elif method == "notifications/cancelled":
            for question in self._asked:
                if question.request_id == params.get("requestId"):
                    question.withdraw()
        elif method:
            self.connection.answer_routine_request(message)


def _start_thread(work: Callable[..., None], *arguments: Any) -> None:
    """The thread gets this one's context, so that what it reads counts toward the same memory."""
    threading.Thread(target=copy_context().run, args=(work, *arguments), name="mcp", daemon=True).start()
