from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.models import Token
from accounts.polling import has_due_rows, has_rows
from accounts.roles import Role
from dragoman import tenants


@pytest.mark.core
def test_a_query_that_is_built_once_sees_new_rows_of_any_account_and_the_time_now(team, make_team):
    other = make_team()

    def tokens():
        return Token.objects.filter(account=other.account)

    def is_due_when_expiring_in(seconds):
        with other.scope():
            tokens().update(expires_at=timezone.now() + timedelta(seconds=seconds))
        return has_due_rows(tokens, "expires_at")

    assert not has_rows(tokens)
    with other.scope():
        tenants.create_token(other.owner, Role.VIEWER)
    assert has_rows(tokens)
    assert not has_due_rows(tokens, "expires_at")
    assert not is_due_when_expiring_in(600)
    assert is_due_when_expiring_in(0)
