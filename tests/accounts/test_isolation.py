"""The two things that keep accounts apart: the scope of queries, and the binding of secrets."""

from contextvars import Context

import pytest

from accounts.encryption import WrongKey, decrypt, encrypt
from accounts.scope import NoScope, all_accounts, scope
from workflows.models import Definition


@pytest.mark.parametrize("select", [Definition.objects.filter, Definition.objects.by_keys], ids=["filter", "by_keys"])
def test_a_query_sees_the_account_that_is_in_scope_when_it_runs(team, make_team, select):
    other = make_team()
    for each in (team, other):
        with each.scope():
            each.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    accounts = select(account__in=[team.account, other.account]).values_list("account", flat=True)
    with scope(other.account.pk):
        assert set(accounts.all()) == {other.account.pk}
    with all_accounts():
        assert set(accounts.all()) == {team.account.pk, other.account.pk}
    with pytest.raises(NoScope):
        Context().run(accounts.all().count)


def test_a_secret_opens_only_for_its_own_account():
    stored = encrypt(b"secret", 1)
    assert decrypt(stored, 1) == b"secret"
    with pytest.raises(WrongKey):
        decrypt(stored, 2)
