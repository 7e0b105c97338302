"""The form of a channel."""

from typing import Any, get_args

from django import forms

from accounts.roles import Actor
from dragoman.admin.forms import set_choices, text_field
from dragoman.admin.registry.fields import LinesField
from dragoman.admin.registry.forms import NEW_CREDENTIAL, TargetForm
from registry.channel_models import Topic
from registry.channels.configuration import KEYS_BY_TYPE
from registry.channels.types import CHANNEL_TYPES
from registry.models import Credential
from registry.specs import Alert

CREDENTIAL_TYPES = {channel_type.credential_type for channel_type in CHANNEL_TYPES.values()}


class ChannelForm(TargetForm):
    section = "channels"
    keys = ("type", "url", "to", "credential", "alerts")

    type = forms.ChoiceField(choices={name: channel_type.label for name, channel_type in CHANNEL_TYPES.items()})
    url = text_field("Address", "Each message is posted here, as a Standard Webhook.", inputmode="url")
    to = LinesField("To", "One email address a line.")
    alerts = forms.MultipleChoiceField(
        label="Tell it when",
        help_text="Steps can send to the channel whatever you choose here.",
        choices=[(name, Topic(name).label) for name in get_args(Alert)],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )

    def __init__(self, actor: Actor, obj: Any = None, data: Any = None, **options: Any) -> None:
        super().__init__(actor, obj, data and _for_chosen_type(data), **options)
        for name in set(self.fields) - {"name", "secret_again", *self.keys}:
            del self.fields[name]
        names = [credential.name for credential in Credential.objects.all() if credential.spec.type in CREDENTIAL_TYPES]
        set_choices(self.fields["credential"], names, (NEW_CREDENTIAL, "A new credential…"))

        credential_fields = self.credential_form.fields
        set_choices(credential_fields["type"], CREDENTIAL_TYPES)
        del credential_fields["secret"].widget.attrs["data-when"]  # The page has no field for the type.
        credential_fields["secret"].help_text = (
            "For Slack or Teams, the whole address of the incoming webhook. "
            "For a signed webhook, the secret that the receiver checks signatures with. It is never shown."
        )


def _for_chosen_type(posted: Any) -> Any:
    """The posted data without what the page hides for the channel's type, and with the type of a new credential."""
    data = posted.copy()
    channel_type = CHANNEL_TYPES.get(data.get("type"))
    if channel_type is None:
        return data
    for key in set(KEYS_BY_TYPE) - set(channel_type.keys):
        data[key] = ""
    if "url" not in channel_type.keys:  # A secret address is never bound, and must not be replaced by accident.
        data["secret_again"] = ""
    data["new-type"] = channel_type.credential_type
    return data
