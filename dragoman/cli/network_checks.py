"""The doctor's checks of the outbound proxy and of certificates. Each returns what it found, or raises Invalid."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpcore
from django.conf import settings
from django.utils import timezone

from accounts.scope import all_accounts
from plumbing import pem
from plumbing.errors import Invalid
from registry.http import proxy
from registry.models import Credential

PROXY_TIMEOUT_SECONDS = 5
EXPIRY_NOTICE = timedelta(days=30)


def outbound_proxy() -> str:
    """Ask the proxy for a tunnel to its own port, which involves no other server and shows three things:

    that it is a proxy, whether it wants a password, and whether it lets a name lead to a private address.
    """
    if not settings.OUTBOUND_PROXY:
        return "not used, since OUTBOUND_PROXY is not set"
    try:
        with closing(proxy.connect(PROXY_TIMEOUT_SECONDS)) as stream:
            proxy.open_tunnel(stream, "localhost", proxy.url().origin.port, "localhost", PROXY_TIMEOUT_SECONDS)
    except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
        raise Invalid(f"OUTBOUND_PROXY cannot be used: {error}") from None
    except proxy.TunnelRefused as refusal:
        if refusal.status in proxy.SIGN_IN_STATUSES:
            raise Invalid("The proxy wants another user name and password than OUTBOUND_PROXY has.") from None
        return f"answers, and refuses a tunnel to its own loopback with HTTP {refusal.status}"
    if settings.OUTBOUND_PROXY_CHECKS_ADDRESSES:
        raise Invalid(
            "The proxy connects to its own loopback, although OUTBOUND_PROXY_CHECKS_ADDRESSES says that it refuses "
            "private addresses. Change the proxy's rules, or unset that variable."
        )
    return "answers"


def authorities() -> str:
    if not settings.OUTBOUND_CA_FILE:
        return "only the system's, since OUTBOUND_CA_FILE is not set"
    try:
        found = pem.certificates(Path(settings.OUTBOUND_CA_FILE).read_text(errors="replace"))
    except ValueError as error:
        raise Invalid(f"OUTBOUND_CA_FILE cannot be checked: {error}.") from None
    ends = [each.not_valid_after_utc for each in found if each.not_valid_after_utc > timezone.now()]
    if not ends:
        raise Invalid("Every certificate in OUTBOUND_CA_FILE has expired.")
    return f"the system's, and {len(ends)} in OUTBOUND_CA_FILE, of which the first expires on {min(ends):%Y-%m-%d}"


def client_certificates() -> str:
    now = timezone.now()
    with all_accounts():
        ending = Credential.objects.filter(secret_expires_at__lt=now + EXPIRY_NOTICE).order_by("secret_expires_at")
        rows = list(ending.values_list("account__slug", "name", "secret_expires_at"))
    expired = [f"{slug}/{name}" for slug, name, end in rows if end and end < now]
    if expired:
        raise Invalid(f"These credentials' certificates have expired: {', '.join(expired)}.")
    if rows:
        return "soon to expire: " + ", ".join(f"{slug}/{name} on {end:%Y-%m-%d}" for slug, name, end in rows)
    return f"no credential's expires within {EXPIRY_NOTICE.days} days"
