"""What a document's schema says about one value, through its references and combinations."""

from typing import Any

from dragoman.bundles.openapi.document import Document, list_at, mapping_at

Schema = dict[str, Any]
JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
ALTERNATIVES = ("anyOf", "oneOf")


def declared_types(schema: Schema) -> list[str]:
    declared = schema.get("type")
    listed = declared if isinstance(declared, list) else [declared]
    # An unquoted null in YAML is not the text "null".
    names = ["null" if name is None and listed is declared else name for name in listed]
    return [name for name in JSON_TYPES if name in names]


def combined_in(schema: Schema) -> list[Any]:
    return [option for keyword in ("allOf", *ALTERNATIVES) for option in list_at(schema, keyword)]


class Summary:
    """All that some schemas mention about a value, whether it must hold or is only one of several alternatives."""

    def __init__(self, document: Document, *schemas: Any) -> None:
        self.document = document
        self.parts: list[Schema] = []
        seen = set()
        queue = list(schemas)
        for schema in queue:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                self.parts.append(schema)
                queue += combined_in(schema)
                queue.append(document.target_of(schema))

    @property
    def types(self) -> list[str]:
        mentioned = {name for part in self.parts for name in declared_types(part)}
        return [name for name in JSON_TYPES if name in mentioned]

    @property
    def may_be_list(self) -> bool:
        return "array" in self.types or any("items" in part for part in self.parts)

    @property
    def may_be_mapping(self) -> bool:
        return "object" in self.types or bool(self.field_names)

    @property
    def may_be_scalar(self) -> bool:
        return bool(set(self.types) - {"array", "object", "null"})

    @property
    def is_file(self) -> bool:
        return any(map(is_binary, self.parts))

    @property
    def field_names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in mapping_at(part, "properties")))

    def first(self, keyword: str) -> Any:
        return next((part[keyword] for part in self.parts if keyword in part), None)

    def field(self, name: str) -> "Summary":
        return Summary(self.document, *(mapping_at(part, "properties").get(name) for part in self.parts))

    def item(self) -> "Summary":
        return Summary(self.document, *(part.get("items") for part in self.parts))


def is_binary(schema: Schema) -> bool:
    """Whether a schema stands for a file: 3.0 says so with `format`, and 3.1 with a media type and no encoding."""
    if schema.get("format") == "binary" or schema.get("type") == "file":
        return True
    return "contentMediaType" in schema and "contentEncoding" not in schema
