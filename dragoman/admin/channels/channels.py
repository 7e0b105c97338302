"""Channels: their settings, a test, and their latest messages."""

from django.contrib import admin, messages
from django.http import HttpResponseBase, HttpResponseRedirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string

from accounts.roles import Right
from audit.previews import masked
from dragoman.admin.base import page
from dragoman.admin.channels.forms import ChannelForm
from dragoman.admin.entries import EntryAdmin
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from plumbing import mail
from registry.channel_models import Channel, Topic
from registry.channels import outbox, sending
from registry.channels.types import CHANNEL_TYPES, email
from registry.specs import recorded_address

MESSAGES_SHOWN = 10


@admin.register(Channel, site=site)
class ChannelAdmin(EntryAdmin):
    entry_form = ChannelForm
    form_template = "channels/form"
    list_display = ["name", "type", "alerts", "last_attempt"]
    empty_text = "A channel is where people are told of failures and approvals: Slack, Teams, email or a webhook."
    removal_text = "Its messages that are not delivered yet will fail."

    def type(self, channel: Channel) -> str:
        return CHANNEL_TYPES[channel.spec.type].label

    def alerts(self, channel: Channel) -> str:
        return ", ".join(channel.spec.alerts)

    def last_attempt(self, channel: Channel) -> str:
        message = outbox.last_tried(channel)
        return render_to_string("dragoman/channels/state.html", {"message": message}) if message else ""

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Channel) -> HttpResponseBase:
        spec = obj.spec
        sent = outbox.visible_to(request.actor).filter(channel=obj.name)
        context = {
            "channel": obj,
            "type": self.type(obj),
            "address": masked(recorded_address(spec.url)),
            "alerts": [Topic(name).label for name in spec.alerts],
            "mail_warning": email.NOT_SET_UP if spec.to and not mail.is_configured() else "",
            "users": self.links_to_users(request, obj),
            "outbox": sent.order_by(*outbox.NEWEST_FIRST)[:MESSAGES_SHOWN],
            "failing": outbox.failing_in(obj).count(),
        }
        return self.render(request, "channels/channel", obj.name, **context)

    @page("<object_id>/test/", post=Right.BUILD)
    def send_test(self, request: AdminRequest, obj: Channel) -> HttpResponseBase:
        message = sending.send_test(request.actor, obj)
        if message.error:
            messages.error(request, f"The test failed. {message.error}")
            return HttpResponseRedirect(self.url_of("change", obj.pk))
        return self.redirect_with_message(request, "The test is delivered.", "change", obj.pk)

    @page("<object_id>/retry/", post=Right.BUILD)
    def retry(self, request: AdminRequest, obj: Channel) -> HttpResponseBase:
        count = outbox.retry_channel(request.actor, obj)
        message = f"{count} message{pluralize(count)} will be tried again now."
        return self.redirect_with_message(request, message, "change", obj.pk)
