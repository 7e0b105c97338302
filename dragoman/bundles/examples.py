"""The example bundles that come with Dragoman."""

from typing import Any

from django.conf import settings

from plumbing import yaml_io


def example_text(name: str) -> str:
    return (settings.BASE_DIR / "examples" / f"{name}.yaml").read_text(encoding="utf-8")


def example_bundle(name: str) -> Any:
    return yaml_io.load(example_text(name)).data
