"""From an erasure's subject to the runs and rows that it stands for."""

from uuid import UUID

from django.db.models import Q

from audit.erasures import HAS_CONTENT
from audit.models import HAS_PERSON, Invocation
from dragoman.erasure.places import PLACES
from dragoman.erasure.selection import Selection
from dragoman.erasure.subjects import Subject
from plumbing.errors import Invalid, Problem
from plumbing.sql import in_batches
from workflows.models import ExternalEvent, Run

HAS_SOURCE = ~Q(source_ip="", user_agent="")


def find(subject: Subject) -> Selection:
    """It reads the account in scope, and changes nothing."""
    subject.check()
    selection = Selection(subject)
    if subject.containing:
        for place in PLACES:
            place.search(selection)
    elif subject.run:
        selection.run_ids.add(_own_run_id(subject.run))
    elif subject.context:
        _add_conversation(selection)
    else:
        _add_sender(selection)
    _add_resumptions(selection)
    for place in PLACES:
        place.add_related(selection)
    return selection


def _own_run_id(given: str) -> UUID:
    try:
        run_id = UUID(given.strip())
    except ValueError:
        raise Invalid(Problem("Give the run's whole id.", ("run",))) from None
    if not (Run.objects.filter(pk=run_id).exists() or Invocation.objects.filter(run_id=run_id).exists()):
        raise Invalid(Problem(f"This account has no run {run_id}.", ("run",)))
    return run_id


def _add_conversation(selection: Selection) -> None:
    """Callers choose their context ids, so two of them may have chosen the same."""
    subject = selection.subject
    runs = Run.objects.by_keys(context_id=subject.context).filter(_sent_by(subject))
    # A resumed run has the caller of the run that it resumes, but no hosted agent.
    senders = sorted(set(runs.filter(resumed_from=None).values_list("agent", "caller", "person")))
    if len(senders) > 1:
        names = [f"{agent}/{caller} {person}".strip("/ ") for agent, caller, person in senders[:10]]
        message = f"Several conversations have this id. Name the caller or the person too: {', '.join(names)}."
        raise Invalid(Problem(message, ("context",)))
    selection.run_ids.update(runs.values_list("pk", flat=True))


def _add_sender(selection: Selection) -> None:
    """Select all that a caller or a person has sent: its runs, its refused calls and its events."""
    subject = selection.subject
    sent_by = _sent_by(subject)
    selection.run_ids.update(Run.objects.filter(sent_by).values_list("pk", flat=True))
    calls = Invocation.objects.filter(sent_by)
    if _agent_and_caller(subject)[0]:
        calls = calls.filter(direction=Invocation.Direction.INBOUND)  # An outbound call's `agent` is its target.
    selection.rows[Invocation].update(calls.filter(HAS_CONTENT | HAS_SOURCE).values_list("pk", flat=True))
    # The outbound calls of a run that retention has deleted still name their person.
    entries = calls.filter(direction=Invocation.Direction.INBOUND, kind=Invocation.Kind.AGENT)
    selection.run_ids.update(filter(None, entries.values_list("run_id", flat=True)))
    if not subject.person:
        selection.rows[ExternalEvent].update(
            ExternalEvent.objects.filter(sender=subject.caller, wait=None).values_list("pk", flat=True)
        )


def _sent_by(subject: Subject) -> Q:
    """Select runs or calls by the subject's caller and person."""
    condition = Q()
    agent, caller = _agent_and_caller(subject)
    if agent:
        condition &= Q(agent=agent)
    if caller:
        condition &= Q(caller=caller)
    if subject.person:
        condition &= HAS_PERSON & Q(person__in=_names_of_person(subject.person.strip()))
    return condition


def _agent_and_caller(subject: Subject) -> tuple[str, str]:
    """AGENT/NAME is one hosted agent's caller. A token's name may have a slash too, but has a space before it."""
    given = (subject.caller or "").strip()
    agent, slash, caller = given.partition("/")
    if not (slash and agent and caller) or " " in agent:
        return "", given
    return agent, caller


def _names_of_person(given: str) -> set[str]:
    """A person is recorded as "ADDRESS (SUBJECT)", or as the subject alone. Only an address matches in any case."""
    names: set[str] = set()
    for model in (Run, Invocation):
        for name in model.objects.filter(HAS_PERSON).values_list("person", flat=True).distinct().iterator():
            if name == given or name.endswith(f" ({given})") or name.casefold().startswith(f"{given.casefold()} ("):
                names.add(name)
    return names


def _add_resumptions(selection: Selection) -> None:
    """A resumed run has a copy of the message and the steps of the run that it resumes, so they go together."""
    newly_found = set(selection.run_ids)
    while newly_found:
        related: set[UUID] = set()
        for batch in in_batches(sorted(newly_found)):
            runs = list(Run.objects.by_keys(pk__in=batch).values_list("resumed_from", "context_id"))
            related.update(earlier for earlier, _ in runs if earlier)
            # A resumption keeps the context, which has an index.
            later = Run.objects.by_keys(context_id__in={context for _, context in runs}, resumed_from__in=batch)
            related.update(later.values_list("pk", flat=True))
        newly_found = related - selection.run_ids
        selection.run_ids |= newly_found
