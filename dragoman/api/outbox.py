"""The outbox, and what can be done to a channel besides configuring it."""

from typing import Any
from uuid import UUID

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from dragoman.api.base import PayloadSerializer, View, endpoint, name_in_path
from registry.channel_models import Channel, OutboxMessage
from registry.channels import outbox, sending
from registry.channels.filters import OutboxFilter


class OutboxMessageSerializer(PayloadSerializer):
    payload_fields = ("recipients", "subject", "text", "link", "error")
    recipients = serializers.ListField(
        child=serializers.CharField(),
        allow_null=True,
        help_text="Of mail that goes through no channel.",
    )
    subject = serializers.CharField(allow_null=True)
    text = serializers.CharField(allow_null=True)
    link = serializers.CharField(allow_null=True, help_text="An address, or a path on this installation.")
    error = serializers.CharField(allow_null=True, help_text="Why the last attempt failed.")

    class Meta:
        model = OutboxMessage
        fields = [
            "id",
            "channel",
            "topic",
            "count",
            "run_id",
            "step",
            "state",
            "created_at",
            "attempts",
            "tried_at",
            "due_at",
            "error",
            "recipients",
            "subject",
            "text",
            "link",
        ]


class OutboxView(View):
    serializer_class = OutboxMessageSerializer
    queryset = OutboxMessage.objects.none()
    filterset_class = OutboxFilter
    order = outbox.NEWEST_FIRST

    def get_queryset(self) -> Any:
        return outbox.visible_to(self.actor)

    def get_object(self) -> OutboxMessage:
        return self.get_or_404(self.get_queryset(), "message", pk=self.kwargs["id"])

    @endpoint(Right.READ, "List messages and mail, newest first", OutboxMessageSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.respond_with_page()

    @endpoint(Right.READ, "Show one message", OutboxMessageSerializer)
    def retrieve(self, request: Request, id: UUID) -> Response:
        return self.respond(self.get_object())

    @endpoint(Right.BUILD, "Send a message again now", OutboxMessageSerializer)
    def retry(self, request: Request, id: UUID) -> Response:
        """Refused unless its state is `failed` or `retrying`."""
        message = self.get_object()
        outbox.retry(self.actor, message)
        return self.respond(message)


class Retried(serializers.Serializer[Any]):
    messages = serializers.IntegerField(help_text="How many are tried again.")


class ChannelView(View):
    def get_object(self) -> Channel:
        return self.get_or_404(Channel.objects, "channel", name=self.kwargs["name"])

    @endpoint(Right.BUILD, "Send a test to a channel", OutboxMessageSerializer, parameters=[name_in_path()])
    def test(self, request: Request, name: str) -> Response:
        """Answers after one attempt. Check the message's `state` and `error`."""
        return self.respond(sending.send_test(self.actor, self.get_object()), OutboxMessageSerializer)

    @endpoint(Right.BUILD, "Send a channel's failing messages again now", Retried, parameters=[name_in_path()])
    def retry(self, request: Request, name: str) -> Response:
        return self.respond({"messages": outbox.retry_channel(self.actor, self.get_object())}, Retried)
