"""The `http` recipe: a call to a REST service."""

from collections.abc import Iterable, Iterator
from typing import Any

from plumbing.errors import Problem
from plumbing.validation import Name
from protocol.types import Part, part_of
from registry.specs import Env
from workflows.catalog import Runnable
from workflows.checks.scopes import record
from workflows.editor_forms import Editor
from workflows.engine import guarding
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.recipes.http_call import ServiceCall
from workflows.recipes.http_spec import Http
from workflows.runs.outcomes import Outcome, file_part
from workflows.specs import Recipe, Reference


class HttpRecipe(Recipe, kw_only=True):
    key = "http"
    editor = Editor(
        label="Call a REST service",
        icon="http",
        help="Calls a REST service",
        initial={"base_url": ""},
        output_help="Pick from the response. With none, it is the response's body, or its file.",
        empty_messages={
            ("http", "base_url"): "Give the address, or choose a credential that is a secret address.",
        },
    )
    keeps_files = True
    output_names = {"response": record({"status": {"type": "integer"}, "headers": {}, "body": {}, "files": {}})}

    http: Http
    guardrails: list[Name] = []

    def templates(self) -> dict[str, Any]:
        http = self.http
        return {"http": {"path": http.path, "query": http.query, "headers": http.headers, "body": http.body}}

    def problems(self) -> Iterable[Problem]:
        return self.http.problems()

    def references(self) -> Iterator[Reference]:
        if self.http.credential:
            yield Reference(("http", "credential"), "credential", self.http.credential)
        for index, name in enumerate(self.guardrails):
            yield Reference(("guardrails", index), "guardrail", name)

    def credential_use(self) -> tuple[str | None, str | Env]:
        return self.http.credential, self.http.base_url

    def run(self, attempt: Attempt, runnable: Runnable, frame: Frame) -> Outcome:
        guard = attempt.execution.catalog.guard(self.guardrails)

        def call() -> Outcome:
            return Outcome(attempt.retry_state.response or ServiceCall(attempt, self.http, frame, guard).run())

        has_effects = not self.http.repeatable
        response = guarding.checked_reply(
            attempt, lambda: guard, call, has_effects=has_effects, parts_of=_parts_of
        ).output
        frame.names["response"] = response
        files = response.setdefault("files", [])  # responses stored by 0.1.0 have no `files`
        return Outcome(None if files else response["body"], files=files)

    def finish(self, attempt: Attempt) -> None:
        attempt.reset_retry_state()  # the response was kept only in case it could not be mapped


def _parts_of(reply: Outcome) -> list[Part]:
    response = reply.output
    return [file_part(file) for file in response.get("files", ())] or [part_of(response["body"])]
