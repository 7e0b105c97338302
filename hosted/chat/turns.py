"""Working out what a chat request means: a retry, a new task, an answer to a question, or a wish for a late result.

Each request is stored as a turn before anything runs, and gets the digest of its reply afterwards. The next request
finds the turn by that digest. A turn is continued only once, so two people who have had the same conversation so far
each get a context of their own, and an edited or regenerated message starts a new one.
"""

from contextlib import suppress
from datetime import timedelta
from uuid import UUID, uuid5

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from uuid_utils.compat import uuid4

from accounts.scope import all_accounts, scope
from hosted.chat.transcripts import Transcript
from hosted.models import ChatTurn
from hosted.snapshots import Principal
from protocol.chat.replies import ChatError
from protocol.errors import Code
from workflows.engine.human_input import LONGEST_SILENCE
from workflows.models import Run

Action = ChatTurn.Action
Outcome = ChatTurn.Outcome

RETRY_WINDOW = timedelta(minutes=15)  # OpenAI's clients wait ten minutes for a reply, by default
KEPT_FOR = timedelta(seconds=LONGEST_SILENCE)  # as long as a question waits
MAX_CANDIDATES = 20
UNANSWERED = (Outcome.ABANDONED, Outcome.FAILED)
FOLLOW_UPS = {Outcome.ASKED: Action.ANSWER, Outcome.PENDING: Action.WAIT}


def begin(principal: Principal, transcript: Transcript) -> ChatTurn:
    """The turn that a request repeats, or else a new one."""
    with scope(principal.snapshot.account.pk):
        with suppress(IntegrityError), transaction.atomic():
            return _Planner(principal, transcript).turn()
        with transaction.atomic():  # A copy with the same Idempotency-Key was stored first.
            return _Planner(principal, transcript).turn()


def deliver(turn: ChatTurn, transcript: Transcript, outcome: str, message_id: str, reply: str = "") -> None:
    """Record what the client is about to get. `message_id` is the last message that the task had by then."""
    columns = {"outcome": outcome, "message_id": message_id, "updated_at": timezone.now()}
    if outcome != Outcome.FAILED:
        columns |= {"reply_key": transcript.key_after(reply), "exchange_key": transcript.exchange_key_after(reply)}
    with scope(turn.account_id):
        ChatTurn.objects.filter(pk=turn.pk).update(**columns)


def refuse(turn: ChatTurn) -> None:
    """Record that the turn's message was not taken, so the turn before it can still be continued."""
    with scope(turn.account_id), transaction.atomic():
        was_open = ChatTurn.objects.filter(pk=turn.pk, outcome=Outcome.OPEN).update(outcome=Outcome.REFUSED)
        if was_open and turn.previous:
            ChatTurn.objects.filter(pk=turn.previous).update(is_continued=False)


def abandon(turn_ids: list[UUID]) -> None:
    """Record that these turns' clients have gone without their replies."""
    with all_accounts():
        still_open = ChatTurn.objects.by_keys(pk__in=turn_ids, outcome=Outcome.OPEN)
        still_open.update(outcome=Outcome.ABANDONED, updated_at=timezone.now())


def delete_old() -> None:
    with all_accounts():
        ChatTurn.objects.filter(updated_at__lt=timezone.now() - KEPT_FOR).delete()


def _newest_first(**lookups: object) -> QuerySet[ChatTurn]:
    return ChatTurn.objects.filter(**lookups).order_by("-updated_at")


def _take(candidates: QuerySet[ChatTurn], condition: Q, **changes: object) -> ChatTurn | None:
    """Change the first candidate that meets the condition. Of two requests that try at once, each gets another."""
    while found := list(candidates.filter(condition)[:MAX_CANDIDATES]):
        for turn in found:
            if ChatTurn.objects.filter(condition, pk=turn.pk).update(**changes):
                return turn
    return None


def _claim(candidates: QuerySet[ChatTurn]) -> ChatTurn | None:
    return _take(candidates, Q(is_continued=False), is_continued=True)


def _context_after(previous: ChatTurn) -> str:
    """Empty for a new context. Only a completed task passes on the history that it brought into its context."""
    brought_history = previous.action == Action.START and previous.earlier_count and not previous.context_id
    if brought_history and previous.outcome in UNANSWERED:
        return ""
    return Run.objects.filter(pk=previous.run_id).values_list("context_id", flat=True).first() or ""


class _Planner:
    def __init__(self, principal: Principal, transcript: Transcript) -> None:
        self.principal = principal
        self.transcript = transcript
        self.same_request = _newest_first(request_key=transcript.key)
        self.id = uuid4()
        if transcript.request.idempotency_key:
            self.id = uuid5(principal.namespace, ascii([transcript.owner, transcript.request.idempotency_key]))
        self.earlier_count = transcript.replied

    def turn(self) -> ChatTurn:
        earlier = self._with_same_key() if self.transcript.request.idempotency_key else self._retried()
        if earlier and earlier.outcome != Outcome.REFUSED:
            return earlier
        if earlier:  # Its id stays, so that a task is started once even if the refusal was a retry's.
            self.id = earlier.pk
            ChatTurn.objects.filter(pk=earlier.pk, outcome=Outcome.REFUSED).delete()
        return self._first_try()

    def _with_same_key(self) -> ChatTurn | None:
        earlier = ChatTurn.objects.filter(pk=self.id).first()
        if earlier is None or not earlier.request_key:  # An erased turn has no digests, and its run refuses it.
            return earlier
        if earlier.request_key != self.transcript.key and earlier.outcome != Outcome.REFUSED:
            message = "This Idempotency-Key was used with other messages. Give each request a key of its own."
            raise ChatError(Code.INVALID_REQUEST, "idempotency_key_reused", message)
        return earlier

    def _retried(self) -> ChatTurn | None:
        """Not every client says that it retries. But the same request is a retry if its client gave up waiting."""
        recent = self.same_request.filter(updated_at__gt=timezone.now() - RETRY_WINDOW)
        given_up = Q(outcome=Outcome.ABANDONED, is_continued=False)
        resumed = _take(recent, given_up, outcome=Outcome.OPEN, updated_at=timezone.now())
        if resumed or not self.transcript.request.is_retry:
            return resumed
        return recent.first()

    def _first_try(self) -> ChatTurn:
        interrupted = self._sent_without_reply()
        failed = _claim(self.same_request.filter(outcome=Outcome.FAILED, action=Action.START))
        if failed:
            return self._store(Action.START, failed)
        if interrupted is not None:
            return self._after(_claim(interrupted))
        if not self.transcript.replied:
            return self._store(Action.START, None)

        replied = self._replied_turns()
        if not replied:
            # The last reply is not one of ours, or is only the part that came before its client stopped it.
            asked = self.transcript.keys[: self.transcript.replied - 1][-1:]
            return self._after(_claim(_newest_first(request_key__in=asked, outcome__in=UNANSWERED)))
        return self._after_reply(replied)

    def _sent_without_reply(self) -> QuerySet[ChatTurn] | None:
        """The turn of an earlier message since the last reply, if one reached its task.

        Chat windows keep a message that failed or was stopped, and it must not be sent to the agent again.
        """
        keys = self.transcript.keys[self.transcript.replied : -1][-MAX_CANDIDATES:]
        if not keys:
            return None
        turns = ChatTurn.objects.filter(request_key__in=keys)
        turns = turns.filter(Q(outcome__in=[*UNANSWERED, Outcome.REFUSED]) | Q(reply_key__in=keys))
        found = list(turns.values_list("request_key", "outcome"))
        for key, _ in found:
            self.earlier_count = max(self.earlier_count, self.transcript.keys.index(key) + 1)
        taken = [key for key, outcome in found if outcome != Outcome.REFUSED]
        if not taken:
            return None
        return turns.filter(request_key=max(taken, key=keys.index)).exclude(outcome=Outcome.REFUSED)

    def _replied_turns(self) -> QuerySet[ChatTurn]:
        """The turns that may have given the transcript's last reply."""
        exact = _newest_first(reply_key=self.transcript.keys[self.transcript.replied - 1])
        exchange_key = self.transcript.last_exchange_key
        if exchange_key and not exact.exists():
            return _newest_first(exchange_key=exchange_key)
        return exact

    def _after_reply(self, replied: QuerySet[ChatTurn]) -> ChatTurn:
        newest = replied[0]
        # A task cannot go back to a question, so the same answer again gets what it led to the first time.
        same_answer = self.same_request.filter(action=Action.ANSWER).exclude(outcome=Outcome.REFUSED).first()
        if same_answer and self.transcript.is_personal and same_answer.updated_at > newest.updated_at:
            return same_answer
        previous = _claim(replied)
        if previous:
            return self._after(previous)
        if same_answer:
            return same_answer
        # Only the agent behind a gateway knows its conversation, so a known person's edit stays in it.
        keeps_context = self.transcript.is_personal and self.principal.snapshot.gateway
        if newest.outcome in FOLLOW_UPS or keeps_context:
            return self._after(newest, is_claimed=False)
        return self._store(Action.START, None)

    def _after(self, previous: ChatTurn | None, *, is_claimed: bool = True) -> ChatTurn:
        action = Action.START
        if previous and previous.outcome in FOLLOW_UPS:
            action = FOLLOW_UPS[Outcome(previous.outcome)]
        elif previous and previous.outcome == Outcome.ABANDONED and previous.action == Action.WAIT:
            action = Action.WAIT
        return self._store(action, previous, is_claimed=is_claimed)

    def _store(self, action: str, previous: ChatTurn | None, *, is_claimed: bool = True) -> ChatTurn:
        turn = ChatTurn(
            id=self.id,
            account_id=self.principal.snapshot.account.pk,
            run_id=self.id,
            message_id=str(self.id),
            action=action,
            request_key=self.transcript.key,
            earlier_count=self.earlier_count,
        )
        if previous:
            turn.previous = previous.pk if is_claimed else None
            turn.context_id = _context_after(previous)
            if action != Action.START:
                turn.run_id = previous.run_id
                turn.message_id = previous.message_id
        turn.save(force_insert=True)
        return turn
