"""Plain-text mail. The mail server is the operator's setting, so this is the one type that is not guarded."""

import smtplib
from contextlib import suppress
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends import smtp
from django.core.mail.message import sanitize_address
from django.utils.encoding import punycode

from plumbing.database import release_connection
from plumbing.mail import is_configured
from protocol.errors import CallError
from registry.channel_models import OutboxMessage
from registry.channels.types.base import WORD_JOINER, ChannelType, link_of
from registry.directory import Directory
from registry.specs import ChannelSpec

NOT_SET_UP = "Mail is not set up. The operator can set EMAIL_URL."
FIRST_PERMANENT_CODE = 500

Refusals = dict[str, tuple[int, bytes]]  # the server's code and words, by recipient


class Email(ChannelType):
    name = "email"
    label = "Email"
    keys = ("to",)

    def send(self, directory: Directory, spec: ChannelSpec, message: OutboxMessage) -> None:
        send_mail(message, spec.to)


def send_mail(message: OutboxMessage, recipients: list[str]) -> None:
    """Send to the recipients who do not have the message yet, and add those who get it to `delivered_to`."""
    if not is_configured():
        raise CallError("mail_error", NOT_SET_UP)
    addresses = dict.fromkeys(sanitize_address(recipient, settings.DEFAULT_CHARSET) for recipient in recipients)
    remaining = [address for address in addresses if address not in message.delivered_to]
    if not remaining:
        return
    mail = _compose(message, recipients, remaining)
    release_connection()
    try:
        refusals = _submit(mail)
    except smtplib.SMTPRecipientsRefused as error:
        raise _error_for_refusals(error.recipients) from None
    except OSError as error:
        # Any other refusal is about the operator's settings or the server, which may be mended in time.
        is_content_refused = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= FIRST_PERMANENT_CODE
        reason = f"The mail server did not take the message: {error}"
        raise CallError("mail_error", reason, retryable=not is_content_refused) from None
    message.delivered_to += [address for address in remaining if address not in refusals]
    if refusals:
        raise _error_for_refusals(refusals)


def _compose(message: OutboxMessage, recipients: list[str], envelope: list[str]) -> EmailMessage:
    # A reader would decode what follows "=?" into any text, line breaks included.
    subject = message.subject.replace("=?", f"={WORD_JOINER}?")
    body = "\n\n".join(filter(None, [message.text, link_of(message)]))
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {
        "To": ", ".join(recipients),
        "Message-ID": f"<{message.pk}@{punycode(domain)}>",  # Each attempt has the same, so a reader can drop a repeat.
        "Auto-Submitted": "auto-generated",  # RFC 3834: no out-of-office reply
    }
    return EmailMessage(f"[{message.account.slug}] {subject}", f"{body}\n", to=envelope, headers=headers)


def _submit(mail: EmailMessage) -> Refusals:
    backend = get_connection()
    if not isinstance(backend, smtp.EmailBackend):
        backend.send_messages([mail])
        return {}
    # Django's own sending reports success if the server takes any one of the recipients.
    try:
        backend.open()
        assert backend.connection
        sender = sanitize_address(mail.from_email, settings.DEFAULT_CHARSET)
        content = mail.message().as_bytes(linesep="\r\n")  # type: ignore[call-arg]
        return backend.connection.sendmail(sender, mail.to, content)
    finally:
        with suppress(OSError):  # The server may have the message by now.
            backend.close()


def _error_for_refusals(refusals: Refusals) -> CallError:
    reasons = [f"{address} ({code} {words.decode(errors='replace')})" for address, (code, words) in refusals.items()]
    is_any_temporary = any(code < FIRST_PERMANENT_CODE for code, _ in refusals.values())
    return CallError("mail_error", f"The mail server refused {', '.join(reasons)}.", retryable=is_any_temporary)
