"""A question's schema as an elicitation's form, which has only flat fields of simple types."""

from contextlib import suppress
from typing import Any

from plumbing.json_text import dumps, loads
from protocol.mcp.names import Json
from protocol.types import Part
from workflows.schemas import Schema, Shape, Validator

SINGLE_FIELD = "answer"  # holds an answer that is not an object with named fields
RICH_CHOICES_SINCE = "2025-11-25"  # the version that added `oneOf` and lists of choices

_FORMATS = ("email", "uri", "date", "date-time")
# By type: the Python types of its values, and the limits that a form can show.
_VALUE_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,)}
_LIMITS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
}
_LIMITS_IN_WORDS = ("enum", "const", "pattern", "format", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class Form:
    """A field that a form cannot show, such as an inner object, is asked for as JSON in a text field."""

    def __init__(self, schema: Schema | None, version: str) -> None:
        self._validator = Validator(schema)
        self._has_rich_choices = version >= RICH_CHOICES_SINCE
        shape = self._validator.shape
        self._is_single = not shape.names
        if self._is_single:
            self._shapes = {SINGLE_FIELD: shape}
            self._required = [SINGLE_FIELD]
        else:
            self._shapes = {name: shape.field(name) for name in shape.names}
            self._required = [name for name in shape.required if name in shape.names]

    def requested_schema(self) -> Json:
        fields = {name: self._field(shape) for name, shape in self._shapes.items()}
        return {"type": "object", "properties": fields, "required": self._required}

    def read(self, content: Json) -> Part | None:
        """The answer in a filled form, or None if it holds none.

        A form cannot show every rule of a schema. An answer that breaks one goes as text, so that the run says what
        is wrong and asks again.
        """
        given = {
            name: self._value(shape, content[name])
            for name, shape in self._shapes.items()
            if self._is_filled(name, content.get(name))
        }
        if self._is_single and not given:
            return None
        value = given[SINGLE_FIELD] if self._is_single else given
        if self._validator.schema is not None and not self._validator.problems(self._validator.normalise(value)):
            return Part(data=value)
        if not given:
            return None
        return Part(text=value if isinstance(value, str) else dumps(value))

    def _is_filled(self, name: str, entered: Any) -> bool:
        """Some clients send an empty text for an optional field that the person left alone."""
        return entered is not None and (entered != "" or name in self._required)

    def _value(self, shape: Shape, entered: Any) -> Any:
        if self._simple_field(shape) is None and isinstance(entered, str):
            with suppress(ValueError):
                return loads(entered)
        return entered

    def _field(self, shape: Shape) -> Json:
        keywords = shape.keywords
        notes = [keywords.get("description", "")]
        field = self._simple_field(shape)
        if field is None:
            field = {"type": "string"}
            fields = f"with the fields {', '.join(shape.names)}" if shape.names else ""
            notes.append(", ".join(filter(None, ["As JSON", str(shape), fields])) + ".")
        else:
            field |= {name: keywords[name] for name in _LIMITS[field["type"]] if name in keywords}
            if type(keywords.get("default")) in _VALUE_TYPES[field["type"]]:
                field["default"] = keywords["default"]
            if any(name in keywords and name not in field for name in _LIMITS_IN_WORDS):
                notes.append(f"Must be {shape}.")
        if "title" in keywords:
            field["title"] = keywords["title"]
        if any(notes):
            field["description"] = " ".join(filter(None, notes))
        return field

    def _simple_field(self, shape: Shape) -> Json | None:
        """The field's type and choices, or None if a form has no field for such a value."""
        choices = self._choices(shape, "oneOf")
        if choices:
            return choices
        types = [name for name in shape.types if name != "null"]
        if types == ["array"]:
            items = self._choices(shape.item(), "anyOf")
            return {"type": "array", "items": items} if items and self._has_rich_choices else None
        if types == ["string"] or self._validator.schema is None:
            text_format = shape.keywords.get("format")
            return {"type": "string", "format": text_format} if text_format in _FORMATS else {"type": "string"}
        if len(types) == 1 and types[0] in _LIMITS:
            return {"type": types[0]}
        return None

    def _choices(self, shape: Shape, titled_keyword: str) -> Json | None:
        """A choice among texts, if that is what the shape allows."""
        keywords = shape.keywords
        options = keywords.get("oneOf") or keywords.get("anyOf") or []
        if options and all(isinstance(option, dict) and isinstance(option.get("const"), str) for option in options):
            titles = {option["const"]: option.get("title", option["const"]) for option in options}
            if self._has_rich_choices:
                titled = [{"const": value, "title": title} for value, title in titles.items()]
                return {"type": "string", titled_keyword: titled}
            return {"type": "string", "enum": list(titles), "enumNames": list(titles.values())}
        values = [value for value in keywords.get("enum", ()) if value is not None]
        if not values or not all(isinstance(value, str) for value in values):
            return None
        field = {"type": "string", "enum": values}
        if "enumNames" in keywords:
            field["enumNames"] = keywords["enumNames"]
        return field
