import json
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince

from accounts.fields import storable

register = template.Library()
LONGEST = 100_000


@register.simple_tag
def badge(text: Any, state: str = "") -> str:
    """`state` is good, bad, wary, busy, or a state of a run, step or inbox item. By default it is the text."""
    return format_html('<span class="badge" data-state="{}">{}</span>', state or text, text)


@register.filter
def pretty(value: Any) -> str:
    """Data as a person reads it, cut at a length that a page can hold."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return storable(text, LONGEST) + ("…" if len(text) > LONGEST else "")


@register.filter
def ago(moment: datetime | None, otherwise: str = "never") -> str:
    """How long ago, or how far ahead, with the exact time on hover."""
    if moment is None:
        return otherwise
    now = timezone.now()
    span = timesince(*sorted([moment, now]), depth=1)
    words = "just now" if abs(now - moment).total_seconds() < 60 else f"{span} ago" if moment < now else f"in {span}"
    return format_html('<time datetime="{}" title="{} UTC">{}</time>', moment.isoformat(), f"{moment:%F %T}", words)
