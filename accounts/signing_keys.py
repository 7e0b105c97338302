"""The key that signs cards, checkpoints and exports, and the keys that it replaced."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.utils import timezone
from django.utils.functional import cached_property
from joserfc.jwk import ECKey

from accounts.encryption import INSTALLATION, decrypt, encrypt
from accounts.models import Installation
from protocol import handovers


class RetiredKey(msgspec.Struct, dict=True):
    """It is stored encrypted, so that someone who can write to the database cannot add a key of their own."""

    pem: str
    retired_at: datetime
    signs_cards_until: datetime
    handover: str

    @cached_property
    def key(self) -> ECKey:
        return _import(self.pem.encode())


class KeyRing:
    """The installation's keys as of one generation. Each replacement starts a new generation."""

    def __init__(self, row: Installation) -> None:
        self.generation = row.key_generation
        self.current = _import(decrypt(row.signing_key, INSTALLATION))
        self.retired: list[RetiredKey] = []  # oldest first
        if row.retired_keys:
            self.retired = msgspec.json.decode(decrypt(row.retired_keys, INSTALLATION), type=list[RetiredKey])

    @property
    def all(self) -> list[ECKey]:
        """Newest first."""
        return [self.current, *(retired.key for retired in reversed(self.retired))]

    @property
    def handovers(self) -> list[str]:
        return [retired.handover for retired in self.retired]

    def card_signers(self) -> list[ECKey]:
        """The current key, and those that still sign cards beside it. Newest first."""
        now = timezone.now()
        return [self.current, *(retired.key for retired in reversed(self.retired) if retired.signs_cards_until > now)]


_ring: KeyRing | None = None


def cached() -> KeyRing:
    """The keys as this process last read them. Once they have been read, this needs no database."""
    return _ring or latest()


def latest() -> KeyRing:
    """The keys as they are now. The first key is made on first use. May raise WrongKey."""
    global _ring
    row = Installation.objects.filter(pk=1).first()
    if row is None:
        row, _ = Installation.objects.get_or_create(pk=1, defaults={"signing_key": _encrypted(_generate())})
    ring = _ring
    if ring is None or ring.generation != row.key_generation:
        ring = KeyRing(row)
        _ring = ring
    return ring


def replace(overlap: timedelta) -> KeyRing:
    """Store a new key. For `overlap`, cards are also signed with the old key. Call it in a transaction.

    The result is not cached, since the transaction may yet be rolled back.
    """
    row = Installation.objects.select_for_update().get(pk=1)
    old = KeyRing(row)
    new_key = _generate()
    now = timezone.now()
    for retired in old.retired:
        retired.signs_cards_until = min(retired.signs_cards_until, now + overlap)
    newly_retired = RetiredKey(
        pem=old.current.as_pem(private=True).decode(),
        retired_at=now,
        signs_cards_until=now + overlap,
        handover=handovers.sign(old.current, new_key),
    )
    row.signing_key = _encrypted(new_key)
    row.retired_keys = encrypt(msgspec.json.encode([*old.retired, newly_retired]), INSTALLATION)
    row.key_generation += 1
    row.save()
    return KeyRing(row)


def public_jwk(key: ECKey, **members: str) -> dict[str, Any]:
    return dict(key.as_dict(private=False, **members))


def _generate() -> ECKey:
    return ECKey.generate_key("P-256", auto_kid=True)


def _encrypted(key: ECKey) -> str:
    return encrypt(key.as_pem(private=True), INSTALLATION)


def _import(pem: bytes) -> ECKey:
    key = ECKey.import_key(pem)
    key.ensure_kid()
    return key
