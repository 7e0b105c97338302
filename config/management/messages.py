"""A message, as the command line gives one."""

import base64
import mimetypes
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from accounts.problems import Invalid
from config.management.base import read_file
from protocol import jsontext
from protocol.types import Message, Part


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--input", metavar="JSON|@FILE|-", help="Data: JSON itself, a file of it, or standard input.")
    parser.add_argument("--text", metavar="TEXT")
    parser.add_argument("--file", metavar="PATH", action="append", default=[], help="May be repeated.")


def message_from(options: dict[str, Any]) -> Message:
    parts = [] if options["input"] is None else [Part(data=_data(options["input"]))]
    if options["text"] is not None:
        parts.append(Part(text=options["text"]))
    for path in options["file"]:
        content = base64.b64encode(read_file(path, "LIMIT_REQUEST_BYTES")).decode()
        media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        parts.append(Part(raw=content, filename=Path(path).name, media_type=media_type))
    return Message("user", parts or [Part(data={})])


def _data(given: str) -> Any:
    from_file = given == "-" or given.startswith("@")
    source = read_file(given.removeprefix("@"), "LIMIT_REQUEST_BYTES") if from_file else given
    try:
        return jsontext.loads(source, settings.LIMIT_NESTING)
    except ValueError as error:
        raise Invalid(f"--input: {error}. For plain words, use --text.") from None
