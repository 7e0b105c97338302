from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from accounts.roles import Actor
from dragoman.cli import base
from dragoman.cli.console import printable
from plumbing.errors import Invalid
from plumbing.validation import suggest
from registry.channel_models import Channel
from registry.channels import outbox, sending
from registry.channels.filters import STATES, OutboxFilter

MESSAGES_LISTED = 100


class Command(base.Command):
    help = "List or test an account's channels, and list or retry the messages in its outbox."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        listing = actions.add_parser("list", help="List the channels, each with the state of its last attempt.")
        test = actions.add_parser("test", help="Send a test. Exits with 1 if it is not delivered.")
        test.add_argument("channel")
        messages = actions.add_parser("outbox", help=f"List the newest {MESSAGES_LISTED} messages.")
        messages.add_argument("channel", nargs="?")
        messages.add_argument("--state", choices=[state for state, _ in STATES])
        retry = actions.add_parser("retry", help="Have failing messages sent again now.")
        which = retry.add_mutually_exclusive_group(required=True)
        which.add_argument("channel", nargs="?", help="All of this channel's.")
        which.add_argument("--message", type=UUID, metavar="ID", help="Only this one.")
        for subparser in (listing, test, messages, retry):
            base.add_account_option(subparser)

    def handle(self, *, action: str, account: str, **options: Any) -> None:
        with base.acting_in(account) as actor:
            if action == "list":
                self.list_channels()
            elif action == "outbox":
                self.list_messages(actor, options)
            elif action == "test":
                self.send_test(actor, _find_channel(options["channel"]))
            elif options["message"]:
                self.retry_message(actor, options["message"])
            else:
                count = outbox.retry_channel(actor, _find_channel(options["channel"]))
                self.stderr.write(f"Messages to be tried again: {count}.")

    def list_channels(self) -> None:
        for channel in Channel.objects.all():
            last = outbox.last_tried(channel)
            state = last.state if last else "never tried"
            self.stdout.write("\t".join([channel.name, channel.spec.type, ",".join(channel.spec.alerts), state]))

    def list_messages(self, actor: Actor, options: dict[str, Any]) -> None:
        messages = OutboxFilter(options, outbox.visible_to(actor)).qs.order_by(*outbox.NEWEST_FIRST)
        for message in messages[:MESSAGES_LISTED]:
            columns = [str(message.pk), f"{message.created_at:%Y-%m-%d %H:%M}", message.channel or "(mail)"]
            columns += [message.state, message.subject, " ".join(message.error.split())]
            self.stdout.write(printable("\t".join(columns)))

    def send_test(self, actor: Actor, channel: Channel) -> None:
        message = sending.send_test(actor, channel)
        if message.error:
            raise Invalid(f"The test failed. {message.error}")
        self.stderr.write("The test is delivered.")

    def retry_message(self, actor: Actor, message_id: UUID) -> None:
        message = outbox.visible_to(actor).filter(pk=message_id).first()
        if message is None:
            raise Invalid(f"There is no message {message_id}.")
        outbox.retry(actor, message)
        self.stderr.write("The message will be tried again.")


def _find_channel(name: str) -> Channel:
    channels = {channel.name: channel for channel in Channel.objects.all()}
    if name not in channels:
        raise Invalid(f"There is no channel named {name}.{suggest(name, channels)}")
    return channels[name]
