"""What a protocol's client needs of HTTP."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

import httpx

HTTP_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # the name of a header or a cookie


class Http(Protocol):
    def stream(
        self, method: str, url: str, *, content: bytes | None, headers: Mapping[str, str]
    ) -> AbstractContextManager[httpx.Response]: ...
