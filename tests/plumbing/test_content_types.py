import pytest

from plumbing.content_types import ContentType


@pytest.mark.parametrize(
    "parameters",
    ["charset*0=a;charset*=b", "boundary*=idna''%ff", "charset*=\0''a", "name=\ud800"],
    ids=["mixed continuations", "undecodable", "NUL", "lone surrogate"],
)
def test_malformed_parameters_are_ignored(parameters):
    content_type = ContentType(f"Text/Plain;{parameters}")
    assert (content_type.media_type, content_type.charset, content_type.boundary) == ("text/plain", None, None)
