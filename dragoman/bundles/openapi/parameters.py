"""An operation's parameters, as fields of a recipe's input and as templates in its request."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote as percent_encode

from dragoman.bundles.openapi import names
from dragoman.bundles.openapi.document import Document, Operation, Parameter, list_at
from dragoman.bundles.openapi.schemas import Summary
from plumbing.content_types import ContentType
from plumbing.errors import Invalid
from plumbing.validation import quote
from protocol.http import HTTP_TOKEN
from registry.specs import TRANSPORT_HEADERS
from workflows.expressions.syntax import string_literal
from workflows.recipes.http_spec import Style

BODY = "body"  # the field of the input that holds the request's body
LOCATIONS = ("path", "query", "header", "cookie")
PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")
PATH_CHARACTERS = "/?%!$&'()*+,;=:@"
IGNORED_HEADERS = ("accept", "content-type", "authorization", *TRANSPORT_HEADERS)
DELIMITED_STYLES: dict[str, Style] = {"form": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe"}


@dataclass
class Argument:
    """A parameter, and the field of the input that gives its value."""

    parameter: Parameter
    key: str
    schema: Any
    summary: Summary

    @property
    def is_required(self) -> bool:
        if self.parameter.location == "header" and self.parameter.name.lower() == "idempotency-key":
            return False  # Dragoman sends one of its own.
        return self.parameter.required or self.parameter.location == "path"

    @property
    def is_json(self) -> bool:
        return any(ContentType(name).is_json for name in self.parameter.content)

    @property
    def expression(self) -> str:
        return names.input_expression(self.key)


def parameters_of(document: Document, operation: Operation) -> list[Parameter]:
    """The operation's own parameters replace those of its path. The path decides which path parameters exist."""
    variables = PATH_VARIABLE.findall(operation.path.partition("#")[0])
    found = {("path", name): Parameter(name, "path", schema={"type": ["string", "integer"]}) for name in variables}
    for fields in (operation.path_fields, operation.fields):
        for index, given in enumerate(list_at(fields, "parameters")):
            parameter = document.read(given, Parameter, "parameters", index)
            if parameter.location not in LOCATIONS:
                raise Invalid(f"OpenAPI 3 has no parameters in {quote(parameter.location)}.")
            if parameter.location != "path" or parameter.name in variables:
                found[place_of(parameter.location, parameter.name)] = parameter
    return list(found.values())


def place_of(location: str, name: str) -> tuple[str, str]:
    return location, name.lower() if location == "header" else name


def arguments_of(
    document: Document, parameters: list[Parameter], filled: Collection[tuple[str, str]], has_body: bool
) -> list[Argument]:
    """`filled` holds the places that the credential fills."""
    ignored = {*filled, *(("header", name) for name in IGNORED_HEADERS)}
    taken = {BODY} if has_body else set()
    arguments = []
    for parameter in parameters:
        if place_of(parameter.location, parameter.name) in ignored:
            continue
        key = parameter.name
        while key in taken:
            key += f"_{parameter.location}"
        taken.add(key)
        schema = next((media.schema for media in parameter.content.values()), parameter.schema)
        arguments.append(Argument(parameter, key, schema, Summary(document, schema)))
    return arguments


def request_templates(path: str, arguments: list[Argument]) -> dict[str, Any]:
    """The `path`, `query`, `query_styles` and `headers` of the recipe."""
    by_location: dict[str, dict[str, Argument]] = {location: {} for location in LOCATIONS}
    for argument in arguments:
        by_location[argument.parameter.location][argument.parameter.name] = argument
    query = by_location["query"]
    styles = {name: _query_style(argument) for name, argument in query.items()}
    headers = {name: _header_template(argument) for name, argument in by_location["header"].items()}
    if by_location["cookie"]:
        headers["Cookie"] = _cookie_template(by_location["cookie"].values())
    return {
        "path": _path_template(path, by_location["path"]),
        "query": {name: _template(argument, argument.expression) for name, argument in query.items()},
        "query_styles": {name: style for name, style in styles.items() if style != "repeat"},
        "headers": headers,
    }


def form_style(name: str, style: str, explode: bool | None, value: Summary) -> Style:
    """Dragoman's name for the style of a query parameter or a form's field."""
    style = style or "form"
    if value.may_be_scalar and not (value.may_be_list or value.may_be_mapping):
        return "repeat"  # A single value is written alike in every style.
    if style == "deepObject":
        return "brackets"
    if style not in DELIMITED_STYLES:
        raise _unknown_style(name, style)
    is_exploded = style == "form" if explode is None else explode
    if not is_exploded:
        return DELIMITED_STYLES[style]
    return "spread" if value.may_be_mapping else "repeat"


def _query_style(argument: Argument) -> Style:
    parameter = argument.parameter
    if parameter.content:
        return "json" if argument.is_json else "repeat"
    return form_style(parameter.name, parameter.style, parameter.explode, argument.summary)


def _unknown_style(name: str, style: str) -> Invalid:
    return Invalid(f"{quote(name)} has the style {quote(style)}, which OpenAPI does not define in that place.")


def _template(argument: Argument, expression: str) -> str:
    """A template of one expression about an argument. It gives null if the argument is left out."""
    if expression != argument.expression:
        return f"{{{{ {_if_given(argument, expression)} }}}}"
    return f"{{{{ {expression} }}}}" if argument.is_required else f"{{{{ {expression} | default(none) }}}}"


def _if_given(argument: Argument, expression: str) -> str:
    return f"({expression}) if {argument.expression} | default(none) is not none else none"


def _by_shape(argument: Argument, mapping: str, sequence: str, scalar: str) -> list[tuple[str, str]]:
    """A test and its result for each shape that an argument may have. The last test need not be made."""
    summary = argument.summary
    cases = []
    if summary.may_be_mapping and not argument.parameter.content:
        cases.append((f"{argument.expression} is mapping", mapping))
    if summary.may_be_list and not argument.parameter.content:
        cases.append((f"{argument.expression} is sequence", sequence))
    if summary.may_be_scalar or not cases:
        cases.append(("true", scalar))
    return cases


def _conditional(cases: list[tuple[str, str]]) -> str:
    *others, (_, last) = cases
    return " else ".join([*(f"({result}) if {test}" for test, result in others), last])


def _scalar(argument: Argument) -> str:
    return f"{argument.expression} | tojson" if argument.is_json else argument.expression


def _header_template(argument: Argument) -> str:
    parameter = argument.parameter
    if not HTTP_TOKEN.fullmatch(parameter.name):
        raise Invalid(f"{quote(parameter.name)} is not a header name.")
    value = argument.expression
    within_pair = "=" if parameter.explode else ","
    mapping = f"{value} | items | map('join', '{within_pair}') | join(',')"
    cases = _by_shape(argument, mapping, f"{value} | join(',')", _scalar(argument))
    return _template(argument, _conditional(cases))


def _cookie_template(arguments: Iterable[Argument]) -> str:
    cookies = [_if_given(argument, _cookie(argument)) for argument in arguments]
    return f"{{{{ [{', '.join(cookies)}] | select | join('; ') or none }}}}"


def _cookie(argument: Argument) -> str:
    name = argument.parameter.name
    if not HTTP_TOKEN.fullmatch(name):
        raise Invalid(f"{quote(name)} is not a cookie name.")
    start = string_literal(f"{name}=")
    pairs = f"{argument.expression} | items | map('map', 'urlencode')"
    items = f"{argument.expression} | map('urlencode')"
    if argument.parameter.explode is False:
        mapping = f"{start} ~ ({pairs} | map('join', ',') | join(','))"
        sequence = f"{start} ~ ({items} | join(','))"
    else:
        mapping = f"{pairs} | map('join', '=') | join('; ')"
        sequence = f"{start} ~ ({items} | join('; ' ~ {start}))"
    return _conditional(_by_shape(argument, mapping, sequence, f"{start} ~ ({_scalar(argument)} | urlencode)"))


def _path_template(path: str, arguments: dict[str, Argument]) -> str:
    """A fragment is left out: documents add one only to tell several operations at one path apart."""
    pieces = PATH_VARIABLE.split(path.partition("#")[0])
    for index, piece in enumerate(pieces):
        is_variable = index % 2 == 1
        pieces[index] = _path_value(arguments[piece]) if is_variable else percent_encode(piece, safe=PATH_CHARACTERS)
    return "".join(pieces)


def _path_value(argument: Argument) -> str:
    """The recipe encodes each value that a path's template inserts, so the separators must stand in the text."""
    parameter = argument.parameter
    name = percent_encode(parameter.name, safe="")
    style = parameter.style or "simple"
    # The text before the value, and the separators of an exploded list and an exploded mapping.
    marks = {"simple": ("", ",", ","), "label": (".", ".", "."), "matrix": (f";{name}=", f";{name}=", ";")}
    if style not in marks:
        raise _unknown_style(parameter.name, style)
    start, between_items, between_pairs = marks[style]

    value = argument.expression
    if parameter.explode:
        sequence = start + _loop(f"item in {value}", "{{ item }}", between_items)
        mapping = start[:1] + _loop(f"key, item in {value} | items", "{{ key }}={{ item }}", between_pairs)
    else:
        sequence = start + _loop(f"item in {value}", "{{ item }}", ",")
        mapping = start + _loop(f"key, item in {value} | items", "{{ key }},{{ item }}", ",")
    scalar = f"{start}{{{{ {_scalar(argument)} }}}}"
    if parameter.is_multi_segment or parameter.allow_reserved:
        scalar = start + _loop(f"segment in ({value} | string).split('/')", "{{ segment }}", "/")

    *others, (_, last) = _by_shape(argument, mapping, sequence, scalar)
    for test, text in reversed(others):
        last = f"{{% if {test} %}}{text}{{% else %}}{last}{{% endif %}}"
    return last


def _loop(head: str, body: str, separator: str) -> str:
    return f"{{% for {head} %}}{body}{{% if not loop.last %}}{separator}{{% endif %}}{{% endfor %}}"
