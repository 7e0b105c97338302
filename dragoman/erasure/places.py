"""The one table of every model that can hold users' text.

A test fails when a model or a text column is neither here nor in its list of those that hold none.
"""

from accounts.models import Submission
from audit.digests import PREVIEWS
from audit.erasures import ERASABLE_FIELDS
from audit.models import Change, EdgeTally, Invocation, SpendTally, UsageTally
from audit.usage.tallies import FIGURES
from dragoman.erasure import place_kinds as kinds
from dragoman.erasure.calls import Calls
from dragoman.erasure.saved_tests import LoggedTests, SavedTests
from dragoman.erasure.tallies import Spending, Tallies, Usage
from hosted.models import ChatTurn, PushAttempt, Webhook
from registry.channel_models import OutboxMessage
from registry.models import Agent, HealthCheck, LanguageModel, McpServer
from workflows.models import (
    CallerToken,
    Definition,
    Event,
    EventWait,
    ExternalEvent,
    InboxItem,
    Payload,
    Run,
    Step,
    Version,
)

# A search skips the runs that it has found, so the places that are quickest to read come first.
# The other steps keep this order too: events come before their calls, calls before the sums of them, and a row before
# the row that it refers to.
PLACES: tuple[kinds.Place, ...] = (
    kinds.Runs(Run, "runs", ["options", "person", "task_id", "context_id", "error_message", *kinds.Runs.KEPT]),
    kinds.ExternalEvents(ExternalEvent, "events", ["key", "data", "sender"], unsearched=["name"]),
    Calls(Invocation, "calls", [*PREVIEWS, *ERASABLE_FIELDS, "request", "response"]),
    kinds.RunPart(
        InboxItem,
        "inbox_items",
        ["to", "message", "schema", "attachments", "comment", "answer"],
        unsearched=["step", "asker", "decided_by"],
    ),
    kinds.RunPart(EventWait, "event_waits", ["key"], unsearched=["step", "name"]),
    kinds.RunPart(Step, "steps", ["input", "memo", "outcome", "error"], unsearched=["path", "kind"]),
    kinds.RunEvents(Event, "run_updates", ["entries"]),
    kinds.Payloads(Payload, "payloads", ["content"], unsearched=["digest"]),
    kinds.RunPart(CallerToken, "caller_tokens", unsearched=["token"]),  # Its claims are in the run's `options`.
    kinds.PushAttempts(PushAttempt, "push_attempts", ["error"]),
    kinds.Webhooks(Webhook, "push_webhooks", ["config_id", "origin", "config"], unsearched=["dialect"]),
    kinds.ChatTurns(ChatTurn, "chat_turns", unsearched=["context_id", "request_key", "reply_key", "exchange_key"]),
    kinds.Messages(
        OutboxMessage,
        "outbox_messages",
        ["recipients", "subject", "text", "link", "link_label", "details", "counts", "error", "delivered_to"],
        unsearched=["channel", "step", "secret_link"],
    ),
    kinds.Errors(Agent, "errors", ["rest_reason", "last_error"]),
    kinds.Errors(McpServer, "errors", ["rest_reason", "last_error"]),
    kinds.Errors(LanguageModel, "errors", ["rest_reason"]),
    kinds.Errors(HealthCheck, "errors", ["error"]),
    SavedTests(Definition, "copies_of_tests", ["definition", "draft"]),
    SavedTests(Version, "copies_of_tests", ["definition"]),
    LoggedTests(Change, "copies_of_tests", ["before", "after"]),
    Tallies(EdgeTally, "names_in_sums", ["source"], figures=["calls", "failures"]),
    Usage(UsageTally, "names_in_sums", ["caller", "person"], figures=FIGURES),
    Spending(SpendTally, "names_in_sums", ["caller"], figures=["tokens", "cost_nanos"]),
    kinds.StoredResponses(Submission, "stored_responses", unsearched=["result"]),
)
