"""UUIDs as text. Making one of Python's own only to print it would take ten times as long."""

from uuid import UUID

import uuid_utils


def new_id() -> str:
    return str(uuid_utils.uuid4())


def derived_id(namespace: UUID, name: str) -> str:
    """The same namespace and name always give the same id."""
    return str(uuid_utils.uuid5(uuid_utils.UUID(int=namespace.int), name))
