"""What the admin's editor and diagram know of a kind of step or recipe.

`dragoman.admin.kinds` serves these declarations to the browser.
"""

from typing import Any, Literal

from msgspec import Struct

Keys = tuple[str, ...]  # a path from the top of the step or the recipe

Widget = Literal[
    "code",  # one line of text, such as a name
    "template",  # text that may contain expressions
    "condition",  # an expression that needs no braces
    "number",
    "duration",
    "choice",
    "channel",  # the name of one of the account's channels
    "checkbox",
    "texts",  # a list of templates
    "value",  # any value: a literal, an expression, or lists and objects of those
    "schema",  # a JSON Schema
]

# Where the inner steps are, in the value under the kind's key.
Nesting = Literal[
    "branches",  # {NAME: STEPS}
    "cases",  # [{when: CONDITION, steps: STEPS}]
    "loop",  # {steps: STEPS, as: NAME}
    "rounds",  # {steps: STEPS, until: CONDITION}
]


class Field(Struct, frozen=True):
    """One field of a kind's form. Emptying it removes its key, unless `Editor.initial` has that key."""

    path: Keys
    label: str
    widget: Widget
    placeholder: str = ""
    help: str = ""
    choices: tuple[tuple[str | None, str], ...] = ()  # each value and its label. None is the default


class Editor(Struct, frozen=True, kw_only=True):
    label: str
    icon: str  # the name of a Material Symbol
    help: str
    initial: Any  # the value under the kind's key in a new step or recipe
    fields: tuple[Field, ...] = ()  # a kind with no fields needs a form in the editor's CUSTOM_FORMS
    # What to say in place of the checks' message while the value at these keys is still empty.
    empty_messages: dict[Keys, str] = {}

    # Only for steps:
    group: str = "Other"  # its heading in the palette
    color: Literal["gray", "violet", "teal", "blue", "amber", "red"] = "gray"
    id_prefix: str = ""  # the start of a new step's id; by default, the kind's key
    summary: tuple[Keys, ...] = ()  # the values that the diagram shows
    nesting: Nesting | None = None

    # Only for recipes:
    output_help: str = ""  # shown under the Output field
