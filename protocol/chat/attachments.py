"""What Open WebUI puts before a person's words when a chat has attachments."""

import re

import pybase64

from protocol.types import Part

# The retrieved documents come before the newest message, in a prompt, and are taken out again on the next turn.
DOCUMENTS_START = "### Task:\nRespond to the user query"
DOCUMENTS_END = "</context>"
DOCUMENTS_FILE = "documents.txt"
_FILE_LIST = re.compile(rf"(?:\A|(?<={DOCUMENTS_END}\n\n))<attached_files>\n(?:<file .*/>\n)+</attached_files>\n\n")


def without_file_list(text: str) -> str:
    """The list has ids that mean something only to Open WebUI's own tools."""
    return _FILE_LIST.sub("", text, count=1) if "<attached_files>" in text else text


def with_documents_as_file(parts: list[Part]) -> list[Part]:
    """Leave only the person's own words as text."""
    return [piece for part in parts for piece in _split_documents(part)]


def _split_documents(part: Part) -> list[Part]:
    prompt, _, words = (part.text or "").rpartition(DOCUMENTS_END)
    if not prompt.startswith(DOCUMENTS_START):
        return [part]
    documents = prompt.partition("<context>")[2].strip().encode(errors="replace")
    file = Part(raw=pybase64.b64encode_as_string(documents), media_type="text/plain", filename=DOCUMENTS_FILE)
    return [Part(text=words.strip()), file] if words.strip() else [file]
