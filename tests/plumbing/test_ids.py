from uuid import UUID, uuid5

import pytest

from plumbing.ids import derived_id, new_id


@pytest.mark.parametrize("name", ["", "message 1", "é \0 😀"])
def test_a_derived_id_is_the_standard_one(name):
    namespace = UUID(new_id())
    assert derived_id(namespace, name) == str(uuid5(namespace, name))
