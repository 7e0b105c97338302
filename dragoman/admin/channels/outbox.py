"""The outbox: every message and mail, and how its delivery went."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponseBase

from accounts.roles import Right
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.pagination import paginate
from registry.channel_models import Channel, OutboxMessage
from registry.channels import outbox
from registry.channels.filters import OutboxFilter
from workflows.models import Run


@admin.register(OutboxMessage, site=site)
class OutboxAdmin(TenantAdmin):
    def get_queryset(self, request: AdminRequest) -> QuerySet[OutboxMessage]:
        return outbox.visible_to(request.actor)

    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        message_filter = OutboxFilter(request.GET, self.get_queryset(request).defer("text"))
        matching = message_filter.qs if message_filter.is_valid() else OutboxMessage.objects.none()
        rows, older = paginate(matching, outbox.NEWEST_FIRST, request.GET.get("before"))
        return self.render(request, "channels/outbox", "Outbox", form=message_filter.form, outbox=rows, older=older)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: OutboxMessage) -> HttpResponseBase:
        context = {
            "message": obj,
            "channel": Channel.objects.filter(name=obj.channel).first(),
            "run": Run.objects.filter(pk=obj.run_id).first() if obj.run_id else None,
            "may_retry": obj.state in obj.FAILING and request.actor.can(outbox.right_to_retry(obj)),
        }
        return self.render(request, "channels/message", str(obj), **context)

    @page("<object_id>/retry/", post=Right.BUILD)
    def retry(self, request: AdminRequest, obj: OutboxMessage) -> HttpResponseBase:
        outbox.retry(request.actor, obj)
        return self.redirect_with_message(request, "The message will be tried again now.", "change", obj.pk)
