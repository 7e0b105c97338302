"""The Python functions that the operator has installed. A tenant knows them by name, never by import path."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, get_type_hints

import msgspec
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from dragoman import Context, File


class Function:
    """An installed function, with the input and output schemas that its annotations give."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        self.name, self.idempotent = call.dragoman_recipe  # type: ignore[attr-defined]
        self.description = inspect.getdoc(call) or ""
        hints = get_type_hints(call, include_extras=True)
        parameters = inspect.signature(call).parameters.values()
        self.context_parameters: list[str] = []
        fields = []
        for parameter in parameters:
            annotation = hints.get(parameter.name, Any)
            if annotation is Context:
                self.context_parameters.append(parameter.name)
            else:
                fields.append((parameter.name, annotation, _default(parameter)))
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
    """The JSON Schema of a type. A top-level `$ref` is inlined, because callers and forms read only the top level."""
    schema = msgspec.json.schema(annotation)
    name = schema.pop("$ref", "").rpartition("/")[2]
    if name:
        schema = schema["$defs"][name] | schema
        is_recursive = f"#/$defs/{name}'" in repr(schema)
        if not is_recursive:
            del schema["$defs"][name]
    if "$defs" in schema and not schema["$defs"]:
        del schema["$defs"]
    return schema


@cache
def _installed(setting: str) -> list[tuple[set[str], dict[str, Function]]]:
    """For each module in the PYTHON_RECIPES setting: the accounts that may use it, and its functions by name."""
    installed = []
    for entry in filter(str.strip, setting.split(";")):
        path, _, accounts = (piece.strip() for piece in entry.partition("="))
        if not accounts:
            raise ImproperlyConfigured(f"PYTHON_RECIPES must name who may use {path}: {path}=sales,support or {path}=*")
        try:
            members = vars(import_module(path)).values()
            functions = [Function(member) for member in members if hasattr(member, "dragoman_recipe")]
        except Exception as error:
            raise ImproperlyConfigured(f"PYTHON_RECIPES lists {path}, which cannot be loaded: {error!r}") from error
        slugs = {slug.strip() for slug in accounts.split(",")}
        installed.append((slugs, {function.name: function for function in functions}))
    return installed


def functions_of(slug: str) -> dict[str, Function]:
    return _available(settings.PYTHON_RECIPES, slug)


@lru_cache(maxsize=1024)
def _available(setting: str, slug: str) -> dict[str, Function]:
    available: dict[str, Function] = {}
    for slugs, functions in _installed(setting):
        if slug in slugs or "*" in slugs:
            available |= functions
    return available
