"""The table of channel types. Each also has its name in `ChannelSpec.type`."""

from registry.channels.types.base import ChannelType
from registry.channels.types.email import Email
from registry.channels.types.slack import Slack
from registry.channels.types.teams import Teams
from registry.channels.types.webhook import Webhook

# In the order that the admin offers them.
_TYPES: list[ChannelType] = [Slack(), Teams(), Email(), Webhook()]
CHANNEL_TYPES = {channel_type.name: channel_type for channel_type in _TYPES}
