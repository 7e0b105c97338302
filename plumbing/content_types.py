"""What a Content-Type header says about a body."""

from contextlib import suppress
from email.message import Message

BYTES = "application/octet-stream"
JSON_LINES = ("ndjson", "jsonl", "json-seq")
TEXT_SUFFIXES = ("/xml", "+xml", "yaml", "/javascript", "/x-www-form-urlencoded")


class ContentType:
    def __init__(self, header: str) -> None:
        parsed = Message()
        parsed["Content-Type"] = header
        self.header = header
        self.media_type = header.partition(";")[0].strip().lower()
        self.charset: str | None = None
        self.boundary: str | None = None
        with suppress(TypeError, ValueError):  # `email` raises these for some malformed parameters
            self.charset = parsed.get_content_charset()
            self.boundary = parsed.get_boundary()

    @property
    def is_json_lines(self) -> bool:
        return any(name in self.media_type for name in JSON_LINES)

    @property
    def is_json(self) -> bool:
        return "json" in self.media_type and not self.is_json_lines

    @property
    def is_text(self) -> bool:
        """A charset does not make it text: some frameworks add one to every type, PDF included."""
        if self.media_type.startswith("image/"):  # SVG is XML, but is wanted as a picture
            return False
        return self.media_type.startswith("text/") or self.media_type.endswith(TEXT_SUFFIXES) or self.is_json_lines
