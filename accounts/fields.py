"""Model fields for JSON and for encrypted values. Released migrations import them from here."""

import json
from typing import Any

from django.db import models

from plumbing.json_text import dumps


class JSONText(models.Field):
    """JSON stored as text. Unlike jsonb, it keeps key order, NUL and lone surrogates."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else dumps(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


class Encrypted(models.TextField):
    """Holds a result of `encrypt`, or "". Key rotation finds its columns by this class."""
