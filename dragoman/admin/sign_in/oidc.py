"""Single sign-on: sending the browser to the identity provider, and taking it back."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

import httpx
from allauth.account.utils import get_next_redirect_url
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp, SocialLogin
from allauth.socialaccount.providers import registry
from allauth.socialaccount.providers.base import AuthProcess
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.functional import cached_property
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_POST

from accounts import attempts, sign_in
from audit.previews import masked
from dragoman import single_sign_on
from dragoman.admin import login
from dragoman.admin.site import site
from hosted.views import base_url_of
from plumbing.errors import Invalid
from protocol.errors import CallError
from registry.http.connections import deadline_in
from registry.http.guard import NetworkPolicy
from registry.http.transport import GuardedTransport

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
MAX_UNSENT_LENGTH = 1024 * 1024  # anyone can start a sign-in, and so make the server keep this much
PROVIDER_FAILED = "Single sign-on failed. If it fails again, the operator can find the reason in the log."
# allauth reads the provider's replies without checking their shape.
SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)
PROVIDER_ERRORS = (CallError, OAuth2Error, httpx.HTTPError, httpx.InvalidURL, *SHAPE_ERRORS)


class ProviderClient(OpenIDConnectOAuth2Adapter):
    @cached_property
    def openid_config(self) -> dict[str, Any]:
        config = dict(super().openid_config)
        # A provider that serves many companies under one address names another issuer, or a pattern.
        if str(config["issuer"]).rstrip("/") != settings.OIDC_ISSUER:
            raise OAuth2Error(f"The provider calls itself {config['issuer']}, which is not OIDC_ISSUER.")
        return config

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return base_url_of(request) + reverse("oidc_callback")

    def complete_login(self, request: HttpRequest, app: SocialApp, token: Any, **options: Any) -> SocialLogin:
        social_login = super().complete_login(request, app, token, **options)
        replies = social_login.account.extra_data
        if replies["id_token"]["sub"] != replies["userinfo"]["sub"]:
            raise OAuth2Error("The ID token and the user info are of different subjects.")
        # Entra lists groups only in the ID token, and other providers only in the user info.
        social_login.claims = replies["userinfo"] | replies["id_token"]
        social_login.account.extra_data = {}
        del social_login.state["id_token"]
        return social_login


class Provider(OpenIDConnectProvider):
    @cached_property
    def client(self) -> ProviderClient:
        return ProviderClient(self.request, self.app.provider_id)

    def get_oauth2_adapter(self, request: HttpRequest) -> ProviderClient:
        return self.client

    def get_default_scope(self) -> list[str]:
        """Some providers list groups only for the scope `groups`, and others refuse that scope."""
        if settings.OIDC_SCOPES:
            return ["openid", *settings.OIDC_SCOPES]
        has_scope = "groups" in self.client.openid_config.get("scopes_supported", [])
        return super().get_default_scope() + (["groups"] if has_scope else [])


# As an entry of INSTALLED_APPS, the provider would be imported by every command and worker too.
registry.register(Provider)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: HttpRequest, provider: Any = None, client_id: Any = None) -> list[SocialApp]:
        app = SocialApp(
            provider=Provider.id,
            provider_id=settings.OIDC_ISSUER,  # a subject means something only at its issuer
            client_id=settings.OIDC_CLIENT_ID,
            secret=settings.OIDC_CLIENT_SECRET,
            settings={"server_url": settings.OIDC_ISSUER, "oauth_pkce_enabled": True},
        )
        return [app]

    def get_requests_session(self) -> httpx.Client:
        """The guarded client, for its proxy, certificates and limits. The operator's provider may be anywhere."""
        policy = NetworkPolicy(everything=True)
        return GuardedTransport(policy, deadline_in(TIMEOUT_SECONDS), own_agents=False).client()

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        address = sociallogin.state.get("next", "")
        try:
            sociallogin.account = single_sign_on.admit(sociallogin.claims)
        except Invalid as error:
            raise ImmediateHttpResponse(_back_to_sign_in(request, address, str(error))) from None
        sociallogin.user = sociallogin.account.user
        sociallogin.token = None  # allauth would keep it in the session while it asks for a second factor
        login.begin(request, address, login.take_unsent(request, address))
        if settings.OIDC_GROUPS_CLAIM in sociallogin.claims.get("_claim_names", {}):
            messages.warning(request, "You are in more groups than the identity provider lists, so none gave a role.")

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        state = details["extra_context"].get("state")
        if state is None:
            message = "This sign-in took too long, or began in another browser. Try again."
        elif request.GET.get("error") == "access_denied":
            message = "The identity provider did not sign you in."
        else:
            message = PROVIDER_FAILED
            _log_failure(details["exception"] or f"{request.GET.get('error')} {request.GET.get('error_description')}")
        raise ImmediateHttpResponse(_back_to_sign_in(request, (state or {}).get("next", ""), message))


def _log_failure(reason: object) -> None:
    text = masked(repr(reason).replace(settings.OIDC_CLIENT_SECRET, "***"))
    logger.warning("Single sign-on failed: %s", text[:1000])


def _back_to_sign_in(request: HttpRequest, address: str, message: str) -> HttpResponse:
    messages.error(request, message)
    return login.sign_in_page(request, address, login.take_unsent(request, address))


def _with_provider(view: Callable[[HttpRequest, Provider], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    @never_cache
    @wraps(view)
    def view_of_provider(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404("Single sign-on is not set up.")
        return view(request, get_adapter().get_provider(request, Provider.id))

    return view_of_provider


@sensitive_post_parameters()
@require_POST
@_with_provider
def start(request: HttpRequest, provider: Provider) -> HttpResponse:
    address = get_next_redirect_url(request) or ""
    unsent = request.POST.get(login.UNSENT)
    if unsent is not None and not _may_keep(request, unsent):
        messages.warning(request, "The form that was waiting could not be kept, so it was not sent.")
        unsent = None
        address = ""
    login.begin(request, address, unsent)
    try:
        target = provider.redirect(request, AuthProcess.LOGIN, address)["Location"]
    except PROVIDER_ERRORS as error:
        _log_failure(error)
        return _back_to_sign_in(request, address, PROVIDER_FAILED)
    # The policy `form-action 'self'` also stops a redirect that answers a form, so this page goes on by itself.
    response = site.render(request, "sign_in/leaving", "Sign in", target=target)
    response["Refresh"] = f"0; url={target}"
    return response


def _may_keep(request: HttpRequest, unsent: str) -> bool:
    try:
        attempts.record({("unsent", attempts.network_of(request)): sign_in.MAX_ATTEMPTS_PER_NETWORK}, "")
    except Invalid:
        return False
    return len(unsent) <= MAX_UNSENT_LENGTH


class CallbackView(OAuth2CallbackView):
    """allauth reports only the errors of its own HTTP client, and forgets the state of any other."""

    def _get_state(self, request: HttpRequest, provider: Provider) -> tuple[Any, HttpResponse | None]:
        self.state, response = super()._get_state(request, provider)
        return self.state, response

    def dispatch(self, request: HttpRequest) -> HttpResponse:
        try:
            return super().dispatch(request)
        except PROVIDER_ERRORS as error:
            _log_failure(error)
            return _back_to_sign_in(request, self.state.get("next", ""), PROVIDER_FAILED)


@require_GET
@_with_provider
def callback(request: HttpRequest, provider: Provider) -> HttpResponse:
    return CallbackView.adapter_view(provider.client)(request)
