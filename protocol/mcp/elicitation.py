"""An elicitation, which is a tool's question to its caller's user."""

from msgspec import Struct

from protocol.fields import Fields
from protocol.mcp.names import Json

ELICITATION = "elicitation/create"


class Elicitation(Struct, omit_defaults=True):
    """A form to fill in, or a page to visit. Runs store it by field name."""

    message: str
    schema: Json | None = None
    url: str = ""


def read_elicitation(params: Fields) -> Elicitation:
    if params.text("mode") == "url":
        return Elicitation(params.text("message"), url=params.text("url"))
    return Elicitation(params.text("message"), params.mapping("requestedSchema") or None)


def form_request(message: str, schema: Json) -> Json:
    return {"method": ELICITATION, "params": {"message": message, "requestedSchema": schema}}
