"""A real SMTP server on loopback."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.harness.services import eventually, free_port


class Smtp:
    """Keeps each mail, with its envelope's `recipients`. `refusals` holds the reply to give for an address."""

    def __init__(self, **options):
        self.mails = []
        self.refusals = {}
        self.port = free_port()
        self.controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **options)
        self.controller.start()

    def close(self):
        self.controller.stop()

    def about(self, team, count=0):
        """The team's mails, once there are that many. Other tests' accounts share the worker."""

        def ours():
            return [mail for mail in self.mails if f"[{team.slug}]" in mail["Subject"]]

        eventually(lambda: len(ours()) >= count, what=f"{count} mails")
        return ours()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=policy.default)
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"
