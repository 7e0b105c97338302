"""Letting a request act once, and keeping its result briefly for the requests that repeat it."""

import base64
from datetime import timedelta

from cryptography.fernet import Fernet
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from accounts.models import Submission

RESULT_LIFETIME = timedelta(minutes=2)
RECORD_LIFETIME = timedelta(days=1)


class Claim:
    """The right to act on one request, which `fingerprint` identifies.

    A result may hold a secret that is shown only once. So it is encrypted with a key that is derived
    from the fingerprint, which is never stored: only a repeat of the request can read it.
    """

    def __init__(self, fingerprint: bytes) -> None:
        self._id = salted_hmac("submission id", fingerprint, algorithm="sha256").hexdigest()
        key = salted_hmac("submission key", fingerprint, algorithm="sha256").digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(key))

    def acquire(self) -> Submission | None:
        """Return None if this request is the first, and otherwise the record of the first."""
        submission, is_first = Submission.objects.get_or_create(pk=self._id)
        return None if is_first else submission

    def finish(self, result: bytes, account_pk: int | None) -> None:
        encrypted = self._cipher.encrypt(result).decode()
        self._record().update(result=encrypted, finished_at=timezone.now(), account_pk=account_pk)

    def release(self) -> None:
        """Let a repeat act, because this request did not."""
        self._record().delete()

    def result_of(self, submission: Submission) -> bytes | None:
        """Return None if the request has not finished, or if its result has expired."""
        if not submission.finished_at or submission.finished_at < timezone.now() - RESULT_LIFETIME:
            return None
        return self._cipher.decrypt(submission.result) if submission.result else None

    def _record(self) -> QuerySet[Submission]:
        return Submission.objects.filter(pk=self._id)


def delete_expired() -> None:
    now = timezone.now()
    Submission.objects.filter(started_at__lt=now - RECORD_LIFETIME).delete()
    Submission.objects.filter(finished_at__lt=now - RESULT_LIFETIME).exclude(result="").update(result="")
