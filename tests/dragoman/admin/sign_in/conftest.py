import pytest

from tests.harness.signing_in import Visitor


@pytest.fixture
def visit(server, closing):
    """A new browser without scripts."""
    return lambda: closing(Visitor(server.url))


@pytest.fixture
def no_mail(settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
