"""S3-compatible storage at PAYLOAD_STORE_URL. Only the operator names it, so it bypasses the guarded client."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError
from uuid_utils.compat import uuid4


class StoreUnavailable(OperationalError):
    """The store cannot be used at present. Callers wait for it, as for a database that is down."""


def check_settings() -> None:
    """Raise ImproperlyConfigured if PAYLOAD_STORE_URL can never work. The store itself is not contacted."""
    if not settings.PAYLOAD_STORE_URL:
        return
    if not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", settings.PAYLOAD_STORE_URL):
        raise ImproperlyConfigured(
            "PAYLOAD_STORE_URL must be s3://BUCKET or s3://BUCKET/PREFIX. Name the server in AWS_ENDPOINT_URL, "
            "and the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if find_spec("boto3") is None:
        raise ImproperlyConfigured("PAYLOAD_STORE_URL needs Dragoman's `s3` extra. Install it: pip install '.[s3]'")


def check_access() -> None:
    """Raise StoreUnavailable unless an object can be written, read, deleted and then found to be missing."""
    name = f"check-{uuid4()}"
    put(name, b"check")
    content = get(name)
    delete(name)
    if content != b"check" or get(name) is not None:
        raise StoreUnavailable("The payload store does not give back what was last written or deleted.")


def put(name: str, content: bytes) -> None:
    with _reporting_failure():
        _client().put_object(**_location(name), Body=content)


def get(name: str) -> bytes | None:
    """None if the store says that it has no such object."""
    with _reporting_failure():
        try:
            return _client().get_object(**_location(name))["Body"].read()
        except _client().exceptions.NoSuchKey:
            return None


def delete(name: str) -> None:
    with _reporting_failure():
        _client().delete_object(**_location(name))


@cache
def _client() -> Any:
    import boto3  # it comes with the `s3` extra
    from botocore.config import Config

    config = Config(connect_timeout=3, read_timeout=20, retries={"total_max_attempts": 2}, max_pool_connections=32)
    return boto3.session.Session().client("s3", config=config)


def _location(name: str) -> dict[str, str]:
    url = urlsplit(settings.PAYLOAD_STORE_URL)
    return {"Bucket": url.netloc, "Key": f"{url.path}/{name}".lstrip("/")}


@contextmanager
def _reporting_failure() -> Iterator[None]:
    if not settings.PAYLOAD_STORE_URL:
        raise StoreUnavailable("A payload is in object storage, but PAYLOAD_STORE_URL is not set.")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        _client()  # a bad AWS_ENDPOINT_URL is a ValueError here
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        raise StoreUnavailable(f"The payload store cannot be used: {error}") from None
