from tests.dragoman.bundles.openapi.documents import SHOP


def test_the_printed_bundle_applies(dragoman, team, monkeypatch):
    printed = dragoman("openapi", "-", stdin=SHOP)
    assert "probe cannot be converted" in printed.err
    monkeypatch.setenv("SHOP_EXAMPLE_COM_KEY_SECRET", "a secret")
    applied = dragoman("apply", "-", "--account", team.slug, stdin=printed.out)
    assert applied.out.count("created") == 3


def test_listing_and_a_choice_that_cannot_be_converted(dragoman):
    assert dragoman("openapi", "-", "--list", stdin=SHOP).out.splitlines() == [
        "orders/get\tGET /orders/{id}\tShow an order",
        "DELETE /orders/{id}\tDELETE /orders/{id}\tCancel an order",
        "probe\tOPTIONS /orders/{id}\tCannot be converted. A recipe cannot send OPTIONS.",
    ]
    assert dragoman("openapi", "-", "--operation", "orders/get", "--operation", "probe", stdin=SHOP, exits=1).out == ""
