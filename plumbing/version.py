"""Dragoman's own version."""

from functools import cache


@cache
def installed_version() -> str:
    from importlib.metadata import PackageNotFoundError, version  # It is slow to load.

    try:
        return version("dragoman")
    except PackageNotFoundError:
        return "from a checkout"
