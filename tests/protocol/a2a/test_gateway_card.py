import time

from joserfc.jwk import ECKey

from protocol.a2a.card import Card, Interface
from protocol.a2a.gateway_card import AddressHider, write_gateway_card
from protocol.a2a.signatures import sign_card
from tests.protocol.a2a import samples

OURS = "https://gateway.example/a2a/"


def test_any_value_in_the_agents_card_leaves_the_gateways_fit_to_sign():
    key = ECKey.generate_key("P-256", auto_kid=True)
    for value in samples.SCALARS:
        document = {
            "defaultInputModes": [value],
            "provider": {"organization": value},
            "capabilities": {"extensions": [{"uri": "urn:x", "description": value, "params": {"a": value}}]},
        }
        card = write_gateway_card(Card("Orders", [Interface(OURS)]), document, ["http://orders/"], public=True)
        assert sign_card(card, key, OURS)["capabilities"]["extensions"][0]["uri"] == "urn:x"


def test_a_host_that_is_a_plain_word_is_hidden_only_in_addresses():
    hider = AddressHider(["http://orders/"], OURS)
    assert hider.hide(["", "orders", "http://orders/a"]) == ["", "orders", OURS]


def test_a_long_text_of_dotted_words_is_searched_quickly():
    text = "a." * 50_000
    started = time.thread_time()
    assert AddressHider(["http://orders/"], OURS).hide(text) == text
    assert time.thread_time() - started < 2
