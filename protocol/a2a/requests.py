"""Reading an inbound request's parameters into an operation. Faulty parameters are refused."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from plumbing.text import storable
from protocol.a2a import operations as ops
from protocol.a2a.reading import read_message, read_state
from protocol.addresses import origin
from protocol.fields import Fields
from protocol.types import Dialect, PushConfig, State

_MAX_URL_LENGTH = 2048
_SCHEME = re.compile(r"[\w!#$%&'*+.^`|~-]{0,100}", re.ASCII)
_HEADER_VALUE = re.compile(r"(?! )[ -~]{0,8192}(?<! )")


def _header_value(holder: Fields, name: str) -> str:
    value = holder.text(name)
    if not _HEADER_VALUE.fullmatch(value):
        raise holder.invalid(name, "must fit in a header: up to 8192 printable ASCII characters, no outer spaces")
    return value


def _read_push_config(config: Fields, task_id: str) -> PushConfig:
    url = config.text("url")
    if len(url) > _MAX_URL_LENGTH:
        raise config.invalid("url", f"must be at most {_MAX_URL_LENGTH} characters long")
    try:
        origin(url)
    except ValueError as error:
        raise config.invalid("url", f"cannot be used: {error}") from None
    authentication = config.section("authentication")
    scheme = authentication.text("scheme") or next(iter(authentication.texts("schemes")), "")
    if not _SCHEME.fullmatch(scheme):
        raise authentication.invalid("scheme", "must name an HTTP authentication scheme, such as Bearer")
    return PushConfig(
        url=url,
        id=config.id("id"),
        task_id=task_id,
        token=_header_value(config, "token"),
        scheme=scheme,
        credentials=_header_value(authentication, "credentials"),
    )


def _read_send(params: Fields, dialect: Dialect, stream: bool = False) -> ops.Send:
    given = params.child("message")
    if given is None:
        raise params.invalid("message", "is required")
    message = read_message(given)
    if dialect is Dialect.V01:
        message.task_id = params.id("id") or message.task_id
        message.context_id = params.id("sessionId") or message.context_id
        options = params
        push = params.child("pushNotification")
    else:
        if not message.id:
            raise given.invalid("messageId", "is required")
        options = params.section("configuration")
        push = options.child("taskPushNotificationConfig") or options.child("pushNotificationConfig")
    return ops.Send(
        message=message,
        stream=stream,
        wait=options.flag("blocking", True) and not options.flag("returnImmediately"),
        history_length=options.integer("historyLength"),
        push=_read_push_config(push, message.task_id) if push else None,
        metadata=params.mapping("metadata"),
        output_modes=options.texts("acceptedOutputModes"),
    )


def _read_send_streaming(params: Fields, dialect: Dialect) -> ops.Send:
    return _read_send(params, dialect, stream=True)


def _task_id(params: Fields) -> str:
    return params.id("taskId") or params.id("id", required=True)


def _read_get_task(params: Fields, dialect: Dialect) -> ops.GetTask:
    return ops.GetTask(_task_id(params), params.integer("historyLength"))


def _timestamp(params: Fields, name: str) -> datetime | None:
    text = params.text(name)
    if not text:
        return None
    try:
        timestamp = datetime.fromisoformat(text)
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise params.invalid(name, "must be an ISO 8601 time, such as 2026-01-31T09:30:00Z") from None


def _read_list_tasks(params: Fields, dialect: Dialect) -> ops.ListTasks:
    state = read_state(params.get("status") or "unspecified")
    if state is None:
        raise params.invalid("status", "must be a task state, such as TASK_STATE_WORKING")
    return ops.ListTasks(
        context_id=params.id("contextId"),
        state=None if state is State.UNKNOWN else state,
        changed_after=_timestamp(params, "statusTimestampAfter"),
        page_size=params.integer("pageSize", 1, 100) or 50,
        page_token=storable(params.text("pageToken")),
        history_length=params.integer("historyLength"),
        include_artifacts=params.flag("includeArtifacts"),
    )


def _read_cancel_task(params: Fields, dialect: Dialect) -> ops.CancelTask:
    return ops.CancelTask(_task_id(params))


def _read_subscribe(params: Fields, dialect: Dialect) -> ops.Subscribe:
    return ops.Subscribe(_task_id(params))


def _read_set_push(params: Fields, dialect: Dialect) -> ops.SetPush:
    nested = params.child("pushNotificationConfig") or params.child("config")
    if nested:
        return ops.SetPush(_read_push_config(nested, _task_id(params)))
    return ops.SetPush(_read_push_config(params, params.id("taskId", required=True)))


def _push_ids(params: Fields, dialect: Dialect, *, required: bool) -> tuple[str, str]:
    """Return the task's id and the push configuration's id."""
    if dialect is Dialect.V10:
        return params.id("taskId", required=True), params.id("id", required=True)
    return _task_id(params), params.id("pushNotificationConfigId", required=required)


def _read_get_push(params: Fields, dialect: Dialect) -> ops.GetPush:
    return ops.GetPush(*_push_ids(params, dialect, required=False))


def _read_list_push(params: Fields, dialect: Dialect) -> ops.ListPush:
    return ops.ListPush(params.id("id") or params.id("taskId", required=True))


def _read_delete_push(params: Fields, dialect: Dialect) -> ops.DeletePush:
    return ops.DeletePush(*_push_ids(params, dialect, required=True))


def _read_get_card(params: Fields, dialect: Dialect) -> ops.GetExtendedCard:
    return ops.GetExtendedCard()


METHODS: dict[Dialect, dict[str, Callable[[Fields, Dialect], ops.Operation]]] = {
    Dialect.V10: {
        "SendMessage": _read_send,
        "SendStreamingMessage": _read_send_streaming,
        "GetTask": _read_get_task,
        "ListTasks": _read_list_tasks,
        "CancelTask": _read_cancel_task,
        "SubscribeToTask": _read_subscribe,
        "CreateTaskPushNotificationConfig": _read_set_push,
        "GetTaskPushNotificationConfig": _read_get_push,
        "ListTaskPushNotificationConfigs": _read_list_push,
        "DeleteTaskPushNotificationConfig": _read_delete_push,
        "GetExtendedAgentCard": _read_get_card,
    },
    Dialect.V03: {
        "message/send": _read_send,
        "message/stream": _read_send_streaming,
        "tasks/get": _read_get_task,
        "tasks/cancel": _read_cancel_task,
        "tasks/resubscribe": _read_subscribe,
        "tasks/pushNotificationConfig/set": _read_set_push,
        "tasks/pushNotificationConfig/get": _read_get_push,
        "tasks/pushNotificationConfig/list": _read_list_push,
        "tasks/pushNotificationConfig/delete": _read_delete_push,
        "agent/getAuthenticatedExtendedCard": _read_get_card,
    },
    Dialect.V01: {
        "tasks/send": _read_send,
        "tasks/sendSubscribe": _read_send_streaming,
        "tasks/get": _read_get_task,
        "tasks/cancel": _read_cancel_task,
        "tasks/resubscribe": _read_subscribe,
        "tasks/pushNotification/set": _read_set_push,
        "tasks/pushNotification/get": _read_get_push,
    },
}
