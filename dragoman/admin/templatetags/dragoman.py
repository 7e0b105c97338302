import json
from contextlib import suppress
from datetime import datetime
from decimal import Context, Decimal
from typing import Any

from django import template
from django.template.defaulttags import querystring
from django.utils import timezone
from django.utils.html import format_html, format_html_join, json_script
from django.utils.timesince import timesince

from audit.previews import masked
from dragoman.admin.addresses import home_of
from dragoman.admin.kinds import kinds_for_browser
from plumbing.text import storable
from workflows.budgets import specs as budgets
from workflows.runs.undo_paths import DOUBT_APPROVAL, RETRY_APPROVAL, UNDO, name_of, owner_of

register = template.Library()
MAX_PRETTY_LENGTH = 100_000
LINE_STATES = {"+": "good", "-": "bad", "@": "busy"}
MILLISECONDS_PER_UNIT = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000}
register.filter(masked)
register.filter(home_of)


@register.simple_tag
def badge(text: Any, state: str = "") -> str:
    """A coloured label.

    `state` is good, bad, wary, busy, or the state of a run, step or inbox item. It defaults to `text`.
    """
    return format_html('<span class="badge" data-state="{}">{}</span>', state or text, text)


@register.simple_tag
def kinds_script() -> str:
    """The data that kinds.js reads. A page that shows the editor or a diagram needs it."""
    return json_script(kinds_for_browser(), "kinds")


@register.filter
def pretty(value: Any) -> str:
    """Text as it is and other values as indented JSON, cut to a length that a page can hold."""
    encoder = json.JSONEncoder(indent=2, ensure_ascii=False)
    chunks = [value] if isinstance(value, str) else encoder.iterencode(value)
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > MAX_PRETTY_LENGTH:
            return storable(text, MAX_PRETTY_LENGTH) + "…"
    return storable(text, MAX_PRETTY_LENGTH)


@register.filter
def step_label(path: str) -> str:
    """A step's path. The approvals that the engine adds to an undo are named after the step that is undone."""
    undo = owner_of(path)
    if name_of(undo) == UNDO and name_of(path).startswith((DOUBT_APPROVAL, RETRY_APPROVAL)):
        return f"the undo of {owner_of(undo)}"
    return path


@register.filter
def local_time(moment: datetime) -> str:
    """The date and time in the reader's zone, with the zone's abbreviation."""
    with suppress(OverflowError):  # The first and last hours of the calendar stay in UTC.
        moment = timezone.localtime(moment)
    return f"{moment:%F %T %Z}"


@register.filter
def ago(moment: datetime | None, otherwise: str = "never") -> str:
    """How long ago, or how far ahead, with the exact time on hover."""
    if moment is None:
        return otherwise
    html = '<time datetime="{}" title="{}">{}</time>'
    return format_html(html, moment.isoformat(), local_time(moment), _relative_time(moment))


def _relative_time(moment: datetime) -> str:
    now = timezone.now()
    is_within_a_minute = abs(now - moment).total_seconds() < 60
    if moment <= now:
        return "just now" if is_within_a_minute else f"{timesince(moment, now, depth=1)} ago"
    return "within a minute" if is_within_a_minute else f"in {timesince(now, moment, depth=1)}"


@register.filter
def milliseconds(duration: int | None) -> str:
    """A duration in milliseconds, written in the largest unit that fits."""
    if duration is None:
        return ""
    for unit, size in MILLISECONDS_PER_UNIT.items():
        if duration >= size:
            return f"{duration / size:.1f} {unit}"
    return f"{duration} ms"


@register.filter
def amount(exact: str) -> str:
    """A sum of money, with two decimals. One below 1 keeps up to four significant digits, so that it is not 0.00."""
    number = Decimal(exact)
    if 0 < number < Decimal("0.995"):
        return f"{Context(prec=4).normalize(number):f}".ljust(len("0.00"), "0")
    return f"{number:,.2f}"


@register.filter
def budget_text(budget: Any) -> str:
    return ", ".join(budgets.to_lines(budget or None))


@register.simple_tag(takes_context=True)
def query_with(context: Any, changes: dict[str, Any]) -> str:
    """Django's `querystring`, with its arguments in a dict."""
    return querystring(context, **changes) or "?"


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """The state and the text of each line of a unified diff, without its two header lines."""
    lines = storable(diff, len(diff)).rstrip("\n").split("\n")
    return [(LINE_STATES.get(line[:1], ""), line) for line in lines[2:]]


@register.filter
def coloured(diff: str) -> str:
    lines = format_html_join("", '<span data-state="{}">{}</span>', diff_lines(diff))
    return format_html('<pre class="code diff" tabindex="0">{}</pre>', lines or "No difference.")
