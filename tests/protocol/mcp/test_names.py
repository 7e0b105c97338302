import pytest
from mcp.shared.inbound import encode_header_value

from protocol.mcp.names import decode_header, encode_header


@pytest.mark.parametrize("value", ["price", "", "two words", " padded ", "prix €", "line\nbreak", "=?base64?eA==?="])
def test_a_header_is_written_as_the_official_sdk_writes_it(value):
    assert encode_header(value) == encode_header_value(value)
    assert decode_header(encode_header(value)) == value


@pytest.mark.parametrize("header", ["=?base64?eA?=", "=?base64?e!A==?=", "=?base64?/w==?="])
def test_a_header_with_bad_base64_is_refused(header):
    with pytest.raises(ValueError):
        decode_header(header)
