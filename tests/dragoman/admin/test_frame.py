"""Refusals."""

from django.test import Client

from accounts.roles import Role


def test_refusals_explain_themselves(team, sign_in):
    client = sign_in(team, Role.VIEWER)
    assert "no page at this address" in client.get("/admin/nowhere/").text
    assert "has expired" in Client(enforce_csrf_checks=True).post("/admin/login/").text
