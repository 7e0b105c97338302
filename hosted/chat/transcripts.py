"""A chat request's transcript: the digests that recognise it, and the message that it sends to the agent.

A digest covers all that reaches the agent. Two conversations with the same digest have therefore told it the same.
Only a known person's digests leave out retrieved documents, which their client drops from later requests.
"""

import re
from hashlib import sha256
from typing import Any

from accounts.networks import client_network
from hosted.chat.calls import Call
from protocol.chat.attachments import DOCUMENTS_END, split_documents, without_file_lists
from protocol.chat.replies import without_inline_files
from protocol.chat.requests import ChatRequest
from protocol.types import Message, Part, text_of
from workflows.engine.history import CHAT_HISTORY, TASKS_REMEMBERED
from workflows.runs.outcomes import files_of

_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")


def _digest(*values: Any) -> str:
    return sha256(ascii(values).encode()).hexdigest()


def _as_remembered(reply: str) -> str:
    """A reply without what clients change when they store it: spacing, and the addresses of its pictures."""
    return "".join(_LINK_TARGET.sub("]", reply).split())


class Transcript:
    def __init__(self, call: Call, request: ChatRequest, skill: str | None) -> None:
        principal = call.principal
        self.request = request
        self.messages = request.messages
        # A value could be guessed from a digest, so digests are of redacted words. `submit` screens the new messages
        # again, and it alone decides whether they are blocked.
        self._screen = call.snapshot.catalog.guard(call.snapshot.spec.guardrails).requests
        self._redacted = [each if each.role == "agent" else self._screen.message(each) for each in self.messages]
        self.is_personal = bool(request.person or principal.person)
        network = "" if principal.is_authenticated else client_network(call.address)
        self.owner = _digest(principal.namespace, network, request.person, skill)

        self.keys: list[str] = []  # for each message, the digest of the transcript up to it
        key = _digest(self.owner, self._screen.text(request.system))
        for message in self._redacted:
            if message.role == "agent":
                key = _after_reply(key, text_of(message.parts))
            else:
                key = _digest(key, message.metadata, [self._content_of(part) for part in message.parts])
            self.keys.append(key)
        # How many messages there are, up to the assistant's last.
        replies = [number for number, message in enumerate(self.messages, 1) if message.role == "agent"]
        self.replied = max(replies, default=0)
        self._last_words = _words_of(self._redacted[-1])

    def _content_of(self, part: Part) -> Any:
        if part.is_file:
            return (part.raw, part.url, part.filename, part.media_type)
        text = part.text or ""
        if self.is_personal:
            _, text = split_documents(text)
        return text.strip()

    def forget_messages(self) -> None:
        """Free what may be large. The digests remain, which is all that a reply needs."""
        self.messages.clear()
        self._redacted.clear()

    @property
    def key(self) -> str:
        return self.keys[-1]

    def key_after(self, reply: str) -> str:
        """The digest that the client's next request will have for this one and its reply."""
        return _after_reply(self.key, reply)

    def exchange_key_after(self, reply: str) -> str:
        return self._exchange_key(self._last_words, reply)

    @property
    def last_exchange_key(self) -> str:
        if self.replied < 2:
            return ""
        message, reply = self._redacted[self.replied - 2 : self.replied]
        return self._exchange_key(_words_of(message), text_of(reply.parts))

    def _exchange_key(self, words: str, reply: str) -> str:
        """The digest of one message and its reply, which still holds if the client cuts or rewrites the rest.

        It is empty unless the person is known, because different people may well have the same last exchange.
        """
        return _digest(self.owner, words, _as_remembered(reply)) if self.is_personal else ""

    def message(self, message_id: str, context_id: str, earlier_count: int) -> Message:
        """What follows the first `earlier_count` messages. A new context is also told what those were."""
        new = self.messages[earlier_count:]
        history = [] if context_id else self.messages[:earlier_count][-2 * TASKS_REMEMBERED :]
        metadata = {
            "user": self.request.person,
            "system": self.request.system,
            CHAT_HISTORY: [_as_history(self._screen.message(message)) for message in history],
        }
        return Message(
            "user",
            without_file_lists([part for message in new for part in message.parts]),
            message_id,
            context_id=context_id,
            metadata={key: value for key, value in metadata.items() if value},
        )


def _words_of(message: Message) -> str:
    """This also holds for a prompt that Open WebUI's administrator has reworded."""
    return _digest(text_of(message.parts).rpartition(DOCUMENTS_END)[2].strip())


def _after_reply(key: str, reply: str) -> str:
    """An empty reply changes nothing, because clients leave it out."""
    return _digest(key, _as_remembered(reply)) if reply.strip() else key


def _as_history(message: Message) -> dict[str, Any]:
    text = text_of(without_file_lists(message.parts))
    if message.role == "agent":
        text = without_inline_files(text)
    return {"role": message.role, "text": text, "files": files_of(message.parts)}
