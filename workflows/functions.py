"""The Python functions that the operator has installed. A tenant knows them by name, never by import path."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

import msgspec
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from dragoman import Context, File


class Function:
    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        self.name, self.idempotent = call.dragoman_recipe  # type: ignore[attr-defined]
        self.description = inspect.getdoc(call) or ""
        hints = get_type_hints(call, include_extras=True)
        parameters = inspect.signature(call).parameters.values()
        self.context_parameters = [p.name for p in parameters if hints.get(p.name) is Context]
        fields = [(p.name, hints.get(p.name, Any), _default(p)) for p in parameters if hints.get(p.name) is not Context]
        self.arguments = msgspec.defstruct(self.name, fields, kw_only=True) if fields else None
        self.input_schema = _schema(self.arguments) if self.arguments else None
        returned = hints.get("return", Any)
        self.output_schema = None if returned in (Any, type(None), File) else _schema(returned)


def _default(parameter: inspect.Parameter) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"A recipe's input is passed by name, which the parameter {parameter} cannot be.")
    if isinstance(parameter.default, list | dict | set):
        return msgspec.field(default_factory=lambda: deepcopy(parameter.default))
    return msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default


def _schema(annotation: Any) -> dict[str, Any]:
    """With its top level spelled out, which is where callers and forms look."""
    schema = msgspec.json.schema(annotation)
    if name := schema.pop("$ref", "").rpartition("/")[2]:
        schema = schema["$defs"][name] | schema
        if f"#/$defs/{name}'" not in repr(schema):
            del schema["$defs"][name]
    return {key: value for key, value in schema.items() if key != "$defs" or value}


@cache
def _installed(setting: str) -> list[tuple[set[str], dict[str, Function]]]:
    installed = []
    for entry in filter(str.strip, setting.split(";")):
        path, _, accounts = (piece.strip() for piece in entry.partition("="))
        if not accounts:
            raise ImproperlyConfigured(f"PYTHON_RECIPES must name who may use {path}: {path}=sales,support or {path}=*")
        try:
            found = [
                Function(value) for value in vars(import_module(path)).values() if hasattr(value, "dragoman_recipe")
            ]
        except Exception as error:
            raise ImproperlyConfigured(f"PYTHON_RECIPES lists {path}, which cannot be loaded: {error!r}") from error
        installed.append(
            ({slug.strip() for slug in accounts.split(",")}, {function.name: function for function in found})
        )
    return installed


def functions_of(slug: str) -> dict[str, Function]:
    modules = _installed(settings.PYTHON_RECIPES)
    return {name: one for slugs, found in modules if slugs & {slug, "*"} for name, one in found.items()}
