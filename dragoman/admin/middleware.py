"""Putting each request to the admin in the account that its address names."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth import logout
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.encoding import escape_uri_path

from accounts.models import Account, Member, display_name
from accounts.roles import Actor, Role
from accounts.scope import all_accounts, scope
from dragoman.admin import addresses
from dragoman.admin.addresses import AccountUrls, Address
from dragoman.admin.login import used_single_sign_on
from dragoman.admin.requests import AdminRequest
from dragoman.admin.resending import ask_to_sign_in

# Alpine, which Unfold is built on, needs eval. No inline script runs.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class AccountMiddleware:
    """Runs each admin request in the scope of one account, and sets `request.actor`.

    The request gets that account's URL configuration, so every address that it reverses names the
    account. An address that names none is in the account of `?account=SLUG`, or else in the account
    that the session opened last.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: AdminRequest) -> HttpResponseBase:
        address = addresses.parse(request.path)
        if address is None:
            return self.get_response(request)
        response = self.respond(request, address)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    def respond(self, request: AdminRequest, address: Address) -> HttpResponseBase:
        if settings.OIDC_REQUIRED and request.user.is_authenticated and not used_single_sign_on(request):
            logout(request)
        if address.is_public:
            return self.get_response(request)
        if not request.user.is_active:
            return ask_to_sign_in(request)
        slug_in_query = _pop_account_parameter(request)
        actor = _actor_of(request, address.slug or slug_in_query)
        if actor is None:
            return self.get_response(request)

        slug = actor.account.slug
        full_path = Address(slug, address.page).path
        if _opens_a_page(request):
            if request.path != full_path:
                query = f"?{request.GET.urlencode()}" if request.GET else ""
                return HttpResponseRedirect(escape_uri_path(full_path) + query)
            if request.session.get("account") != slug:
                request.session["account"] = slug
        request.path = full_path
        request.path_info = full_path
        request.urlconf = AccountUrls(slug)  # type: ignore[assignment]
        request.actor = actor
        with scope(actor.account.pk):
            return self.get_response(request)


def _opens_a_page(request: HttpRequest) -> bool:
    """Whether a browser will show the request's address in its address bar."""
    return request.method == "GET" and "text/html" in request.headers.get("Accept", "")


def _pop_account_parameter(request: HttpRequest) -> str:
    """The parameter is removed, since Django's list page would take it for a filter."""
    query = request.GET.copy()
    slug = query.pop("account", [""])[-1]
    request.GET = query  # type: ignore[assignment]
    return str(slug)


def _actor_of(request: AdminRequest, slug: str) -> Actor | None:
    """Return None for a user who has no account. This also sets `request.accounts`."""
    is_operator = bool(getattr(request.user, "is_superuser", False))
    with all_accounts():
        memberships = Member.objects.filter(user=request.user.pk).select_related("account")
        if not used_single_sign_on(request):
            # A password would go on working for someone who has left the group, or the company.
            memberships = memberships.filter(group="")
        members = list(memberships.order_by("id"))
    own_accounts = [member.account for member in members]
    request.accounts = list(Account.objects.all()) if is_operator else own_accounts

    accounts = {account.slug: account for account in request.accounts}
    if slug and slug not in accounts:
        raise PermissionDenied("You are not a member of that account.")
    if not accounts:
        return None
    first_account = (own_accounts or request.accounts)[0]
    account = accounts.get(slug or request.session.get("account", ""), first_account)
    roles = {member.account_id: Role(member.role) for member in members}
    role = roles.get(account.pk, Role.OWNER)  # The operator need not be a member.
    return Actor(account, display_name(request.user), role, is_operator)
