"""The updates that would have turned one view of a task into a later one."""

from collections.abc import Iterator

from msgspec.structs import replace

from protocol.types import Artifact, ArtifactUpdate, Message, Part, Status, Task


def artifact_updates(before: Task, after: Task, *, is_final: bool) -> Iterator[ArtifactUpdate]:
    """Each part that was added to a known artifact is a chunk of its own, as servers store them."""
    known = {artifact.id: artifact for artifact in before.artifacts or ()}
    for artifact in after.artifacts or ():
        added = _added_parts(known[artifact.id].parts, artifact.parts) if artifact.id in known else None
        if added is None:
            yield ArtifactUpdate(artifact, last_chunk=is_final)
            continue
        for position, part in enumerate(added, 1):
            chunk = Artifact(artifact.id, [part], artifact.name)
            yield ArtifactUpdate(chunk, append=True, last_chunk=is_final and position == len(added))


def _added_parts(before: list[Part], after: list[Part]) -> list[Part] | None:
    """None if the later parts do not continue the earlier ones."""
    if after[: len(before)] == before:
        return after[len(before) :]
    # Some servers join an artifact's chunks into one text.
    if after and all(part.text is not None for part in (*before, after[0])):
        sent = "".join(part.text or "" for part in before)
        text = after[0].text or ""
        if text.startswith(sent):
            rest = [replace(after[0], text=text[len(sent) :])] if text != sent else []
            return rest + after[1:]
    return None


def missed_messages(before: Task, after: Task) -> list[Message]:
    """The agent's messages that have passed through the status into the history. One with no id cannot be told."""
    seen = [*(before.history or ()), before.status.message, after.status.message]
    seen_ids = {message.id for message in seen if message} | {""}
    return [message for message in after.history or () if message.role == "agent" and message.id not in seen_ids]


def is_same_status(known: Status, fetched: Status) -> bool:
    if known.state != fetched.state:
        return False
    if not (known.message and fetched.message):
        return fetched.message is None
    return known.message.parts == fetched.message.parts and fetched.message.id in ("", known.message.id)
