"""Keeping a caller's own token for the length of a run, so that `token_exchange` can call as that person."""

from collections.abc import Iterable
from uuid import UUID

from accounts.encryption import WrongKey, decrypt, encrypt
from accounts.scope import scope
from registry import fallbacks
from registry.delegation import PersonToken
from registry.models import TARGETS
from workflows.catalog import Catalog
from workflows.models import CallerToken

Use = tuple[str, str]  # a kind and a name, as `checks.uses` gives them


def is_needed_by(catalog: Catalog, uses: Iterable[Use]) -> bool:
    """Whether any of these credentials and targets, or a fallback of one, calls as the person who asked."""
    sections = {model.kind: model.section for model in TARGETS}
    names: set[str | None] = set()
    for kind, name in uses:
        if kind == "credential":
            names.add(name)
        elif kind in sections:
            targets = getattr(catalog, sections[kind])
            names |= {target.spec.credential for target in fallbacks.chain(targets, name)}
    return any(map(catalog.acts_for_person, names))


def store(account_id: int, run_id: UUID, token: PersonToken) -> None:
    with scope(account_id):
        CallerToken.objects.create(account_id=account_id, run_id=run_id, **_columns(account_id, token))


def renew(account_id: int, run_id: UUID, token: PersonToken) -> None:
    """Replace the run's token, if it keeps one. The run reads the new one at its next signal."""
    with scope(account_id):
        CallerToken.objects.filter(run_id=run_id).update(**_columns(account_id, token))


def _columns(account_id: int, token: PersonToken) -> dict[str, object]:
    return {"token": encrypt(token.text.encode(), account_id), "expires_at": token.expires_at}


def read(account_id: int, run_id: UUID) -> PersonToken | None:
    with scope(account_id):
        row = CallerToken.objects.filter(run_id=run_id).first()
    if row is None:
        return None
    try:
        return PersonToken(decrypt(row.token, account_id).decode(), row.expires_at)
    except WrongKey:  # It counts as expired, so the caller is asked for another.
        return PersonToken("", 0)


def delete(run_id: UUID) -> None:
    CallerToken.objects.filter(run_id=run_id).delete()
