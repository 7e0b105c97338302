"""The work of a conversion grows no faster than its document. It is counted in calls, which no load changes."""

import cProfile
import pstats

import pytest

from tests.dragoman.bundles.openapi.documents import TEXT, convert, document_of, record, reference, with_body


def fields_that_refer_back(count):
    node = record(**{f"field{number}": reference("Node") for number in range(count)})
    return document_of(with_body(reference("Node")), components={"schemas": {"Node": node}})


def operations_with_one_id(count):
    return document_of({}, paths={f"/{number}": {"get": {"operationId": "same"}} for number in range(count * 5)})


def form_with_encodings(count):
    fields = {f"field{number}": TEXT for number in range(count)}
    encoding = {name: {"contentType": "application/json"} for name in fields}
    return document_of(with_body(record(**fields), "multipart/form-data", encoding=encoding))


def calls_to_convert(document):
    with cProfile.Profile() as profile:
        convert(document)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("make", [fields_that_refer_back, operations_with_one_id, form_with_encodings])
def test_four_times_the_document_is_about_four_times_the_work(make):
    convert(make(1))
    assert calls_to_convert(make(80)) < 5 * calls_to_convert(make(20))
