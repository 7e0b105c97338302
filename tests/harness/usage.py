"""Models that report chosen figures, and usage that has been added up."""

import uuid
from datetime import timedelta

from django.utils import timezone

from audit import seal, tags
from audit.models import Invocation
from audit.usage.reports import Report

PRICE = {"input": 2.5, "output": 10}


def using(usage, text="Hello."):
    """A model's whole reply, with this `usage`."""
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}


def tokens(input_tokens, output_tokens):
    return using({"prompt_tokens": input_tokens, "completion_tokens": output_tokens})


def usage_of(team, *groupings, **filters):
    seal.seal(team.account)
    with team.scope():
        return Report.of(filters).rows(groupings)


def add_calls(team, count=1, days_ago=0, **columns):
    """Finished calls to a model, which are then sealed."""
    started_at = timezone.now() - timedelta(days=days_ago)
    usual = {"direction": "outbound", "kind": "model", "agent": "default", "status": "completed", "caller": "acme"}
    usual |= {"hosted": "desk", "workflow": "think", "input_tokens": 100, "output_tokens": 10, "cost_nanos": 10**8}
    usual |= {"account": team.account, "started_at": started_at, "ended_at": started_at}
    ids = [uuid.uuid4() for _ in range(count)]
    with team.scope():
        Invocation.objects.bulk_create(
            Invocation(id=key, tag=tags.record_tag(team.account.pk, key), **usual | columns) for key in ids
        )
    seal.seal(team.account)
