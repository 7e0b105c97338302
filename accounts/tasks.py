from django.contrib.sessions.models import Session
from django.utils import timezone

from accounts import submissions
from accounts.models import CacheEntry
from plumbing.tasks import periodic_task


@periodic_task("accounts.delete_expired_submissions", seconds=60)
def delete_expired_submissions() -> None:
    submissions.delete_expired()


@periodic_task("accounts.delete_expired_sessions", seconds=600)
def delete_expired_sessions() -> None:
    """Also deletes the expired counts of wrong codes, which the cache keeps until it is full."""
    Session.objects.filter(expire_date__lt=timezone.now()).delete()
    CacheEntry.objects.filter(expires__lt=timezone.now()).delete()
