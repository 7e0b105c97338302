"""What Open WebUI puts before a person's words when a chat has attachments.

A message keeps the list of its files for good. A prompt with the retrieved documents comes before that, but only
while the message is the newest.
"""

import re

import pybase64
from msgspec.structs import replace

from protocol.types import Part

DOCUMENTS_START = "### Task:\nRespond to the user query"
DOCUMENTS_END = "</context>"
DOCUMENTS_FILE = "documents.txt"
_FILE_LIST = re.compile(r"<attached_files>\n(?:<file .*/>\n)+</attached_files>\n\n")


def split_documents(text: str) -> tuple[str, str]:
    """The prompt with the documents, which may be empty, and the rest."""
    if not text.startswith(DOCUMENTS_START):
        return "", text
    prompt, end, rest = text.partition(f"</source>\n{DOCUMENTS_END}\n\n")
    return (prompt + end, rest) if end else ("", text)


def without_file_lists(parts: list[Part]) -> list[Part]:
    """A list has ids that only Open WebUI can use. It stays if the message has nothing else."""
    cleaned = [part if part.is_file else replace(part, text=_without_file_list(part.text or "")) for part in parts]
    return [part for part in cleaned if part.text != ""] or parts


def _without_file_list(text: str) -> str:
    prompt, rest = split_documents(text)
    file_list = _FILE_LIST.match(rest)
    return prompt + rest[file_list.end() :] if file_list else text


def with_documents_as_file(parts: list[Part]) -> list[Part]:
    """Leave only the person's own words as text."""
    result = []
    for part in parts:
        prompt, words = split_documents(part.text or "")
        if not prompt:
            result.append(part)
            continue
        if words.strip():
            result.append(Part(text=words))
        result.append(_documents_file(prompt))
    return result


def _documents_file(prompt: str) -> Part:
    documents = prompt.partition("<context>")[2].rpartition(DOCUMENTS_END)[0].strip()
    raw = pybase64.b64encode_as_string(documents.encode(errors="replace"))
    return Part(raw=raw, media_type="text/plain", filename=DOCUMENTS_FILE)
