"""An agent on the official SDK that does each thing that A2A allows, by the first word of the message."""

import asyncio

from a2a.helpers import new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, Part, Role, TaskState
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError, TaskNotCancelableError
from google.protobuf.json_format import MessageToDict

FORM = {"type": "object", "properties": {"size": {"enum": ["S", "M"]}}}


class Repertoire(AgentExecutor):
    def __init__(self):
        self.messages = []
        self.turns = {}  # by context id
        self.is_authorised = False

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        word, *rest = context.get_user_input().split()
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if word == "refuse":
            raise ContentTypeNotSupportedError("Only sonnets are accepted.")
        if word == "wrong":
            raise InvalidParamsError("That is no size.")
        if word == "message":
            parts = [new_text_part("Just this."), new_data_part({"n": 1})]
            message = Message(message_id="m", role=Role.ROLE_AGENT, parts=parts, context_id=context.context_id)
            message.metadata.update({"mood": "brief"})
            await event_queue.enqueue_event(message)
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await getattr(self, word)(context, updater, *rest)

    async def cancel(self, context, event_queue):
        if context.current_task.history[0].parts[0].text == "linger stubbornly":
            raise TaskNotCancelableError("It is too late for that.")
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.cancel(_said(updater, "Stopped, as you wish."))

    async def report(self, context, updater):
        await updater.update_status(TaskState.TASK_STATE_WORKING, _said(updater, "Reading"), metadata={"percent": 10})
        file = Part(raw=b"\x00\x01", filename="chart.bin", media_type="application/octet-stream")
        await updater.add_artifact([file], "chart", "Chart", {"unit": "kg"}, extensions=["urn:example:charts"])
        await updater.add_artifact([new_text_part("One, ")], "words", "Words")
        await updater.update_status(TaskState.TASK_STATE_WORKING, _said(updater, "Writing"))
        await updater.add_artifact([new_text_part("two.")], "words", append=True, last_chunk=True)
        await updater.complete(_said(updater, "Done."))

    async def echo(self, context, updater):
        seen = {
            "request": context.metadata,
            "message": MessageToDict(context.message.metadata),
            "modes": list(context.configuration.accepted_output_modes),
            "extensions": [sorted(context.requested_extensions), list(context.message.extensions)],
        }
        await updater.add_artifact([new_data_part(seen)], "seen")
        await updater.complete()

    async def count(self, context, updater):
        self.turns[context.context_id] = self.turns.get(context.context_id, 0) + 1
        await updater.complete(_said(updater, f"Turn {self.turns[context.context_id]}"))

    async def refer(self, context, updater):
        message = _said(updater, "See those.")
        message.reference_task_ids.extend(context.message.reference_task_ids)
        await updater.complete(message)

    async def ask(self, context, updater):
        await updater.add_artifact([new_text_part("A draft")], "draft")
        await updater.requires_input(updater.new_agent_message([new_text_part("Which size?"), new_data_part(FORM)]))

    async def size(self, context, updater, size):
        await updater.start_work()
        await updater.add_artifact([new_text_part(f"Size {size}")], "order")
        await updater.complete()

    async def login(self, context, updater):
        await updater.requires_auth(_said(updater, "Sign in first."))

    async def consent(self, context, updater):
        await updater.requires_auth(_said(updater, "Give your consent elsewhere."))
        for _ in range(3000):
            if self.is_authorised:
                break
            await asyncio.sleep(0.01)
        await updater.complete(_said(updater, "Thank you."))

    async def fail(self, context, updater):
        await updater.failed(_said(updater, "The shelf fell over."))

    async def reject(self, context, updater):
        await updater.reject(_said(updater, "Not today."))

    async def crash(self, context, updater):
        await updater.start_work()
        await asyncio.sleep(0.05)
        raise RuntimeError("Out of breath")

    async def linger(self, context, updater, manner=""):
        await updater.start_work()
        await asyncio.sleep(30)

    async def recite(self, context, updater, count, pause="0", padding="0"):
        for number in range(int(count)):
            part = new_text_part(f"{number} " + "." * int(padding))
            await updater.add_artifact([part], "numbers", append=number > 0, last_chunk=number == int(count) - 1)
            if number % 10 == 5:
                await updater.update_status(TaskState.TASK_STATE_WORKING, _said(updater, f"At {number}"))
            await asyncio.sleep(float(pause))
        await updater.complete()


def _said(updater, text):
    return updater.new_agent_message([new_text_part(text)])
