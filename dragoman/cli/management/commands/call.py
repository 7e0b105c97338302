from argparse import ArgumentParser
from typing import Any

from dragoman.cli import run_command
from dragoman.cli.backend import Backend, Json
from dragoman.cli.console import printable
from workflows.runs.content import Content


class Command(run_command.Command):
    help = "Call a registered agent and stream its answer, or call an MCP server's tool. The call is audited."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", metavar="NAME", help="An agent, or with --tool an MCP server.")
        super().add_arguments(parser)
        member = parser.add_mutually_exclusive_group()
        member.add_argument("--skill", metavar="ID")
        member.add_argument("--tool", metavar="NAME")
        parser.add_argument(
            "--json",
            action="store_true",
            help="Print only the answer's data, or its text as JSON.",
        )
        run_command.add_idempotency_key_option(parser)

    def start_run(self, backend: Backend, content: Content, options: dict[str, Any]) -> Json:
        self.streams = not options["json"]
        self.printed_text = ""
        if options["tool"] is not None:
            self.streams = False
            return backend.call_tool(options["agent"], options["tool"], content, options["idempotency_key"])
        return backend.call(options["agent"], options["skill"], content, options["idempotency_key"])

    def show_progress(self, run: Json) -> None:
        if not (self.streams and (self.printed_text or run["text"])):
            super().show_progress(run)
            return
        if not run["text"].startswith(self.printed_text):
            # The agent has replaced what it had said.
            self.end_text()
        self.stdout.write(printable(run["text"][len(self.printed_text) :]), ending="")
        self.stdout.flush()
        self.printed_text = run["text"]

    def end_text(self) -> None:
        if self.printed_text and not self.printed_text.endswith("\n"):
            self.stdout.write("")
        self.printed_text = ""

    def show_output(self, run: Json) -> None:
        if not (self.streams and isinstance(run["output"], str)):
            super().show_output(run)

    def finish(self, run: Json, account: str | None) -> None:
        self.end_text()
        super().finish(run, account)
