"""No table can be forgotten: each text column is in the table of places, or is listed here as holding none."""

from django.apps import apps

from dragoman.erasure.places import PLACES

TEXT_TYPES = {"CharField", "TextField", "SlugField", "JSONField", "BinaryField", "FileField", "GenericIPAddressField"}
# These apps hold members' sign-ins, and Django's own bookkeeping.
OTHERS_APPS = {"admin", "auth", "contenttypes", "sessions", "account", "mfa", "socialaccount"}

# Configuration, members, names from the configuration, and what only Dragoman writes. A column with `choices` needs no
# entry. If a caller, a run or another agent can put text into a column, it belongs in `PLACES` instead.
NO_USER_TEXT = {
    "accounts.Account": "slug name allowed_networks webhook_networks queue trust_policy group_roles budget",
    "accounts.CacheEntry": "cache_key value",
    "accounts.Installation": "signing_key retired_keys",
    "accounts.Invitation": "digest hint email invited_by",
    "accounts.Member": "group",
    "accounts.Process": "name address",
    "accounts.SignInAttempt": "bucket",
    "accounts.Submission": "id",
    "accounts.Token": "digest hint name",
    "audit.Change": "actor action kind name tag digest erasure_tag",
    "audit.Checkpoint": "head entries statement tag",
    "audit.EdgeTally": "direction kind target",
    "audit.Invocation": "agent dialect step trace_id parent_span status salt preview_digest exchange_digest digest tag "
    "erasure_tag hosted workflow guardrails",
    "audit.SpendTally": "hosted",
    "audit.Tally": "direction status",
    "audit.Total": "direction status",
    "audit.UsageTally": "hosted workflow kind target",
    "hosted.Caller": "name definition",
    "hosted.ChatTurn": "message_id",
    "hosted.HostedAgent": "name definition",
    "hosted.Key": "digest hint",
    "hosted.RateWindow": "bucket",
    "hosted.Trigger": "name definition skipped",
    "registry.Agent": "name definition held card_url document reading signing_key learned",
    "registry.Channel": "name definition heads_sent",
    "registry.Credential": "name definition secret secret_set_by addresses",
    "registry.Guardrail": "name definition",
    "registry.LanguageModel": "name definition",
    "registry.Listing": "card_url name description skills",
    "registry.McpServer": "name definition held url reading",
    "registry.VerifiedCard": "card_url",
    "workflows.BudgetHold": "hosted caller",  # It is deleted when its call ends.
    "workflows.BudgetMark": "key",
    "workflows.Definition": "name drafted_by",
    "workflows.Run": "name agent",
    "workflows.Slot": "token target_model target_name",
    "workflows.Takeovers": "",
    "workflows.Version": "name author",
}


def own_models():
    return [model for model in apps.get_models() if model._meta.app_label not in OTHERS_APPS and not model._meta.proxy]


def test_each_model_is_a_place_or_holds_no_text_of_users():
    listed = {place.model._meta.label for place in PLACES} | set(NO_USER_TEXT)
    assert {model._meta.label for model in own_models()} == listed


def test_each_text_column_is_erased_or_holds_no_text_of_users():
    stored = [
        f"{model._meta.label}.{field.name}"
        for model in own_models()
        for field in model._meta.concrete_fields
        if field.get_internal_type() in TEXT_TYPES and not field.choices
    ]
    listed = [f"{place.model._meta.label}.{name}" for place in PLACES for name in (*place.searched, *place.unsearched)]
    listed += [f"{label}.{name}" for label, names in NO_USER_TEXT.items() for name in names.split()]
    assert set(stored) == set(listed)
    assert len(listed) == len(set(listed))
