"""Limits on what someone who is not signed in may try, counted in the database."""

import hashlib
from datetime import timedelta

from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from accounts.models import SignInAttempt
from accounts.networks import client_network
from plumbing.errors import Invalid

WINDOW = timedelta(minutes=15)

Limits = dict[tuple[str, ...], int]  # the attempts allowed in a window, by what they are counted against


def network_of(request: HttpRequest) -> str:
    return client_network(request.META.get("REMOTE_ADDR", ""))


def record(limits: Limits, refusal: str) -> QuerySet[SignInAttempt]:
    """Store an attempt and return its rows, or raise Invalid if it exceeds a limit.

    The attempt is stored before it is counted, so concurrent attempts cannot all pass.
    """
    allowed = {_bucket_name(subject): limit for subject, limit in limits.items()}
    SignInAttempt.objects.filter(at__lt=timezone.now() - WINDOW).delete()
    rows = SignInAttempt.objects.bulk_create(SignInAttempt(bucket=bucket) for bucket in allowed)
    attempt = SignInAttempt.objects.filter(pk__in=[row.pk for row in rows])
    counts = SignInAttempt.objects.filter(bucket__in=allowed).values("bucket").annotate(used=Count("pk"))
    if any(count["used"] > allowed[count["bucket"]] for count in counts):
        attempt.delete()
        raise Invalid(f"{refusal} Try again in {WINDOW.seconds // 60} minutes.")
    return attempt


def _bucket_name(subject: tuple[str, ...]) -> str:
    return hashlib.sha256(ascii(subject).encode()).hexdigest()
