"""What a protocol's client needs of HTTP."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import httpx


class Http(Protocol):
    def stream(
        self, method: str, url: str, *, content: bytes | None, headers: Mapping[str, str]
    ) -> AbstractContextManager[httpx.Response]: ...
