"""Running an installed Python function. A timeout or a cancel does not wait for it to return."""

import asyncio
import base64
import inspect
import logging
import time
from copy import deepcopy
from functools import partial
from typing import Any

import msgspec
from django.utils.functional import cached_property

import dragoman
from plumbing import affinity
from plumbing.json_text import decode, dumps
from protocol.types import Message, State, data_of, text_of
from workflows.engine import asking, overruns
from workflows.engine.attempts import Attempt
from workflows.engine.effects import SideEffect
from workflows.engine.frames import Frame
from workflows.engine.history import earlier_turns
from workflows.engine.streaming import Stream
from workflows.functions import Function
from workflows.runs.outcomes import File, Outcome, StepError, checked_files, files_of
from workflows.schemas import Validator, check_schema

logger = logging.getLogger(__name__)


class _Asked(BaseException):
    def __init__(self, question: str, schema: dict[str, Any] | None) -> None:
        self.question = question
        self.schema = schema


class _TooLarge(BaseException):
    """Ends a function whose run may store no more, past its `except Exception`."""

    def __init__(self, error: StepError) -> None:
        self.error = error


class Context:
    """See `dragoman.Context`. Once its call is over, it does nothing."""

    def __init__(self, attempt: Attempt, frame: Frame, answers: list[Outcome]) -> None:
        self._attempt = attempt
        self._frame = frame
        self._answers = iter(answers)
        self.idempotency_key = ""
        self.files: list[File] = []
        self.over = False
        self._unstored = 0  # characters that were streamed to nobody, and are stored only when the function returns

    def _end(self) -> None:
        with self._attempt.execution.journal.lock:
            self.over = True

    @cached_property
    def chunks(self) -> Stream:
        return Stream(self._attempt.execution, self._frame.answering)

    @cached_property
    def message(self) -> dragoman.Message:
        seen = self._frame.names["message"]
        return _public(self._attempt.execution.message, seen["text"], seen["files"])

    @cached_property
    def history(self) -> list[dragoman.Message]:
        turns = earlier_turns(self._attempt.execution.lease, self._attempt.execution.message)
        return [_public(turn, text_of(turn.parts), files_of(turn.parts)) for turn in turns]

    @property
    def canceled(self) -> bool:
        return self.over or self._attempt.deadline() <= time.time()

    def progress(self, text: str) -> None:
        with self._attempt.execution.journal.lock:
            if not self.over:
                self._attempt.execution.report(str(text))
                self._attempt.execution.journal.count_unsaved(len(str(text)))
        self._keep_pace()

    def stream(self, text: str) -> None:
        with self._attempt.execution.journal.lock:
            if not self.over:
                self.chunks.write(str(text))
        if not self.chunks.visible:
            self._unstored += len(str(text))
        self._keep_pace()

    def _keep_pace(self) -> None:
        try:
            if not self.over:
                self._attempt.execution.check_size(self._unstored)
                self._attempt.execution.keep_pace(is_mid_step=True)
        except StepError as error:
            raise _TooLarge(error) from None

    def attach(self, file: dragoman.File) -> None:
        content = {"url": file.url} if file.url else {"bytes": base64.b64encode(file.content or b"").decode()}
        self.files += checked_files({"name": file.name, "media_type": file.media_type} | content)

    def ask(self, question: str, schema: dict[str, Any] | None = None) -> Any:
        for answer in self._answers:
            self.message.files.extend(map(_public_file, answer.files))
            return deepcopy(answer.output)
        if schema is not None:
            check_schema(schema)
        raise _Asked(str(question), schema)


def _public_file(file: File) -> dragoman.File:
    content = None if "url" in file else base64.b64decode(file["bytes"])
    return dragoman.File(file["name"], file["media_type"], content, file.get("url"))


def _public(message: Message, text: str, files: list[File]) -> dragoman.Message:
    data = data_of(message.parts)
    data, metadata = deepcopy((None if data is msgspec.UNSET else data, message.metadata))
    return dragoman.Message(message.role, text, data, [*map(_public_file, files)], metadata, message.id)


def call_function(attempt: Attempt, function: Function, frame: Frame) -> Outcome:
    overruns.stop_if_overran(attempt)
    # Each question is stored, so that a new lease waits for its answer without running the function again.
    questions = attempt.retry_state.function_questions
    while True:
        answers = [
            asking.ask(attempt, text, Validator(schema), frame.hops, f"question{number}")
            for number, (text, schema) in enumerate(questions, 1)
        ]
        context = Context(attempt, frame, answers)
        if function.context_parameters:  # no other function can use a key
            context.idempotency_key = attempt.idempotency_key
        invoke = partial(_invoke, function, frame, context)
        side_effect = SideEffect(attempt, idempotent=function.idempotent)
        result = side_effect.send(partial(overruns.call, attempt, invoke, context._end))
        if isinstance(result, StepError):
            raise result
        if isinstance(result, Outcome):
            return result
        questions.append((result.question, result.schema))
        attempt.save()


def _invoke(function: Function, frame: Frame, context: Context) -> Outcome | StepError | _Asked:
    arguments = dict.fromkeys(function.context_parameters, context)
    try:
        if function.arguments:
            copied_input = msgspec.to_builtins(frame.names["input"])  # which the function may change
            arguments |= msgspec.structs.asdict(msgspec.convert(copied_input, function.arguments))
    except msgspec.ValidationError as error:
        return StepError("invalid_input", f"The input of {frame.name} does not fit: {error}")
    try:
        returned = affinity.call_on_all_cores_unless_quick(function.call, partial(_call_to_end, function, arguments))
        if isinstance(returned, dragoman.File):
            context.attach(returned)
            returned = None
        # Through JSON, so that what follows sees the same value now as on a replay.
        output = decode(dumps(msgspec.to_builtins(returned)))
    except _Asked as asked:
        return asked
    except _TooLarge as stopped:
        return stopped.error
    except dragoman.Failed as error:
        state = State.REJECTED if isinstance(error, dragoman.Rejected) else State.FAILED
        return StepError(error.code, str(error), public=True, state=state)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        logger.exception("The Python recipe %s raised an exception", function.name)
        return StepError("exception", f"{type(error).__name__}: {error}", retryable=True)
    streamed = "".join(context.chunks.chunks) if function.context_parameters else ""
    return Outcome(streamed if output is None and streamed else output, streamed, context.files)


def _call_to_end(function: Function, arguments: dict[str, Any]) -> Any:
    returned = function.call(**arguments)
    return asyncio.run(returned) if inspect.iscoroutine(returned) else returned
