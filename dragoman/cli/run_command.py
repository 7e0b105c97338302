"""The base of the commands that send a run a message and follow it until it ends or waits."""

import base64
import json
import mimetypes
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from msgspec import UNSET

from dragoman.cli import backend_command
from dragoman.cli.backend import Backend, Json
from dragoman.cli.console import printable, read_file
from plumbing import json_text, validation
from plumbing.errors import Invalid
from workflows.runs.content import Content, File

EXIT_WAITING = 3


class FollowingCommand(backend_command.Command):
    streams = False  # whether it shows a run's text as it comes

    def start_and_follow(self, account: str | None, start: Callable[[Backend], Json]) -> None:
        self.printed_lines: set[str] = set()
        with self.open_backend(account) as backend:
            run = start(backend)
            try:
                run = self.follow(backend, run)
            except (KeyboardInterrupt, Invalid):
                self.stderr.write(
                    f"Run {run['id']} goes on, with any worker or server. The admin can cancel it.",
                )
                raise
        self.finish(run, account)

    def follow(self, backend: Backend, run: Json) -> Json:
        """Poll a run until it ends or waits for a person. The polls slow down as it gets older."""
        started = time.monotonic()
        longest_wait = 0.2 if self.streams else 1
        self.show_progress(run)
        while not _has_stopped(run):
            age = time.monotonic() - started
            wait = min(0.05 + age / 10, longest_wait)
            run = backend.get_run(run["id"], wait, payloads=self.streams)
            if _has_stopped(run) and not self.streams:
                run = backend.get_run(run["id"], 0, payloads=True)
            self.show_progress(run)
        return run

    def show_progress(self, run: Json) -> None:
        for step in run["steps"]:
            line = f"{step['path']}: {step['status']}"
            if step["attempt"] > 1:
                line += f" (attempt {step['attempt']})"
            if line not in self.printed_lines:
                self.printed_lines.add(line)
                self.stderr.write(line)

    def show_output(self, run: Json) -> None:
        self.write_json(run["output"])

    def finish(self, run: Json, account: str | None) -> None:
        if run["state"] == "completed":
            self.show_output(run)
            self.list_files(run)
        elif run["ended_at"]:
            reason = f" {run['error_code']}: {run['error_message']}" if run["error_code"] else ""
            raise CommandError(printable(f"Run {run['id']} {run['state']}.{reason}"))
        else:
            self.show_waiting(run, account)
            raise SystemExit(EXIT_WAITING)

    def list_files(self, run: Json) -> None:
        if run["files"]:
            names = ", ".join(file["name"] or file["media_type"] for file in run["files"])
            message = f"Run {run['id']} also gave files, which the API has: {names}"
            self.stderr.write(printable(message))

    def show_waiting(self, run: Json, account: str | None) -> None:
        question = run["question"]
        self.write_json({"run_id": run["id"], "state": run["state"], "question": question})
        if question:
            account_option = f" --account {account}" if account else ""
            command = f"dragoman answer {run['id']}{account_option} --text ..."
            message = f"{question['text']}\nTo answer: {command}"
        else:
            message = f"Run {run['id']} waits for a person, in the inbox."
        self.stderr.write(printable(message))


class Command(FollowingCommand):
    """Takes the message that it sends from its options."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--input",
            metavar="JSON|@FILE|-",
            help="Data: JSON itself, a file, or standard input.",
        )
        parser.add_argument("--text", metavar="TEXT", help="Plain words.")
        parser.add_argument(
            "--file",
            metavar="PATH",
            action="append",
            default=[],
            help="May be repeated.",
        )

    def start_run(self, backend: Backend, content: Content, options: dict[str, Any]) -> Json:
        raise NotImplementedError

    def handle(self, *, account: str | None, **options: Any) -> None:
        content = Content(
            input=UNSET
            if options["input"] is None
            else read_json("--input", options["input"], "For plain words, use --text."),
            text=options["text"],
            files=[_read_attachment(path) for path in options["file"]],
        )
        self.start_and_follow(account, lambda backend: self.start_run(backend, content, options))


def _has_stopped(run: Json) -> bool:
    return bool(run["ended_at"] or run["waiting"])


def add_idempotency_key_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--idempotency-key",
        default="",
        metavar="KEY",
        help="The same key gives the same run again.",
    )


def read_json(option: str, given: str, advice: str = "") -> Any:
    """The value of an option that takes JSON itself, `@FILE` or `-`."""
    from_file = given == "-" or given.startswith("@")
    try:
        source = read_file(given.removeprefix("@"), "LIMIT_REQUEST_BYTES") if from_file else given
        data = json.loads(source)
        # The second reading applies the API's rules for depth and numbers.
        return json_text.loads(json.dumps(data), settings.LIMIT_NESTING)
    except json.JSONDecodeError as error:
        advice = _describe_start(error.doc) if from_file else advice
        raise Invalid(f"{option}: Not valid JSON: {error}. {advice}".rstrip()) from None
    except UnicodeDecodeError as error:
        position = error.start + 1
        raise Invalid(f"{option}: Cannot read byte {position}. Save the file as UTF-8.") from None
    except RecursionError:
        limit = settings.LIMIT_NESTING
        raise Invalid(f"{option}: The JSON is nested more than {limit} levels deep.") from None
    except (Invalid, ValueError) as error:
        raise Invalid(f"{option}: {str(error).partition(';')[0]}") from None


def _describe_start(text: str) -> str:
    if not text.strip():
        return "It is empty."
    return f"It begins with {validation.quote(text)}."


def _read_attachment(path: str) -> File:
    content = base64.b64encode(read_file(path, "LIMIT_REQUEST_BYTES")).decode()
    media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return File(content, Path(path).name, media_type)
