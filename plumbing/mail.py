"""Whether the installation can send mail."""

from django.conf import settings


def is_configured() -> bool:
    return settings.EMAIL_BACKEND != "django.core.mail.backends.dummy.EmailBackend"
