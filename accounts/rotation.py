"""Re-encrypting stored values with the newest key, while the installation runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import Count, F, Model, QuerySet, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Left

from accounts.encryption import INSTALLATION, WrongKey, decrypt, encrypt, key_id
from accounts.fields import Encrypted
from accounts.models import Installation

BATCH = 500
# allauth keeps a second factor's secret under one of these keys in a JSON column.
SECOND_FACTOR_KEYS = ("secret", "seed")


class _Column:
    """A place where encrypted values are stored. Its `rows`, of all accounts, have the value as `stored`."""

    def __init__(self, model: type[Model], name: str) -> None:
        self.name = name
        self.label = f"{model._meta.verbose_name} {name}"
        self.rows = model._base_manager.annotate(stored=F(name)).exclude(stored="")

    def reencrypt(self, row: QuerySet[Any]) -> None:
        """Update one row only if it is unchanged, which needs no lock and loses no newer value."""
        owner = "account_id" if hasattr(row.model, "account_id") else Value(INSTALLATION)
        for account_id, stored in row.values_list(owner, "stored"):
            row.filter(stored=stored).update(**{self.name: _reencrypted(stored, account_id)})


class _SecondFactorKey(_Column):
    def __init__(self, name: str) -> None:
        self.name = name
        self.label = f"second factor {name}"
        stored = Cast(KT(f"data__{name}"), TextField())
        self.rows = Authenticator.objects.filter(data__has_key=name).annotate(stored=stored)

    @transaction.atomic
    def reencrypt(self, row: QuerySet[Any]) -> None:
        """The row is locked, because the same column says which recovery codes are used."""
        for authenticator in row.select_for_update():
            authenticator.data[self.name] = _reencrypted(authenticator.data[self.name], INSTALLATION)
            authenticator.save(update_fields=["data"])


def _reencrypted(stored: str, account_id: int) -> str:
    return encrypt(decrypt(stored, account_id), account_id)


def _encrypted_columns() -> Iterator[_Column]:
    """The signing key comes last.

    It is checked at startup, so a process refuses to start if the old key is dropped before the
    rotation has finished.
    """
    yield from map(_SecondFactorKey, SECOND_FACTOR_KEYS)
    models: list[type[Model]] = sorted(apps.get_models(), key=lambda model: model is Installation)
    for model in models:
        for field in model._meta.concrete_fields:
            if isinstance(field, Encrypted):
                yield _Column(model, field.name)


def newest_key() -> str:
    return key_id(settings.ENCRYPTION_KEYS[0])


def known_keys() -> set[str]:
    return {key_id(key) for key in settings.ENCRYPTION_KEYS}


def stored_by_key() -> Counter[str]:
    """Count the stored values by the id of the key that encrypted them."""
    counts: Counter[str] = Counter()
    for column in _encrypted_columns():
        stored_key_id = Left("stored", len(newest_key()))
        by_key = column.rows.order_by().values_list(stored_key_id).annotate(count=Count(Value(1)))
        counts.update(dict(by_key))
    return counts


@dataclass
class RotationProgress:
    column: str
    total: int
    done: int = 0


def rotate() -> Iterator[RotationProgress]:
    """Re-encrypt values that have an older key, yielding after each batch. It is safe to rerun."""
    for column in _encrypted_columns():
        stale = column.rows.exclude(stored__startswith=newest_key()).order_by("pk")
        progress = RotationProgress(column.label, stale.count())
        stale_ids = stale.values_list("pk", flat=True)
        batch = list(stale_ids[:BATCH])
        while batch:
            for pk in batch:
                # A value that no key decrypts is left alone, and `stored_by_key` still counts it.
                with suppress(WrongKey):
                    column.reencrypt(stale.filter(pk=pk))
                    progress.done += 1
            yield progress
            batch = list(stale_ids.filter(pk__gt=batch[-1])[:BATCH])
