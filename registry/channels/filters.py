"""The filters for the outbox that the command, the admin and the API share."""

import django_filters

from registry.channel_models import OutboxMessage, Topic

STATES = [choice for choice in OutboxMessage.State.choices if choice[0] != OutboxMessage.State.RAISED]


class OutboxFilter(django_filters.FilterSet):
    channel = django_filters.CharFilter()
    state = django_filters.ChoiceFilter(choices=STATES, empty_label="Any")
    topic = django_filters.ChoiceFilter(choices=Topic.choices, empty_label="Any")
    run_id = django_filters.UUIDFilter(label="Run")

    class Meta:
        model = OutboxMessage
        fields: list[str] = []
