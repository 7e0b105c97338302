import pytest

from dragoman.bundles.environment import resolve_environment
from plumbing import yaml_io
from tests.dragoman.bundles.openapi.documents import convert, document_of


class Variables(dict):
    """An environment in which each variable holds its own name."""

    def __contains__(self, name):
        return True

    def __missing__(self, name):
        return name


@pytest.fixture
def service(make_server):
    return make_server(lambda request: {"access_token": "issued"})


@pytest.fixture
def imported(team, service):
    """Imports and applies the operation `work`. Gives a function that runs it, and returns what arrived."""

    def make(operation, path="/things", method="post", **top):
        document = document_of(operation, path, method, **{"servers": [{"url": service.url}]} | top)
        bundle = yaml_io.load(yaml_io.dump(convert(document, prefix="shop").bundle)).data
        resolve_environment(bundle, Variables(SHOP_URL=service.url))
        team.apply(bundle)

        def call(given):
            run = team.run("shop-work", given)
            assert run.state == "completed", run.error_message
            return service.requests[-1]

        return call

    return make
