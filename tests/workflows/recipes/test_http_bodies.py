"""What an HTTP recipe sends and receives besides JSON: files, forms and other charsets."""

import base64
import email
import email.policy

import pytest

from plumbing.errors import Invalid
from tests.workflows.building import in_turn, outbound
from workflows.runs import actions

PDF = b"%PDF-1.4\r\n" + bytes(range(256))
FILE = {"name": "invoice.pdf", "media_type": "application/pdf", "bytes": base64.b64encode(PDF).decode()}
MULTIPART = "multipart/form-data"


@pytest.fixture
def receive(team, make_server):
    """Runs the recipe `fetch` against a service that gives this reply."""

    def run(content, content_type, headers={}, recipe={}, status=200, **http):  # noqa: B006
        headers = headers | ({"Content-Type": content_type} if content_type else {})
        service = make_server(in_turn((status, content, headers)))
        team.apply({"recipes": {"fetch": {"http": {"base_url": service.url} | http} | recipe}})
        finished = team.run("fetch")
        finished.files = actions.outcome_of(finished).files
        return finished

    return run


@pytest.fixture
def send(team, make_server):
    """Posts a body, and gives the request that arrived, or else the failed run."""

    def run(body, content_type=None):
        service = make_server(in_turn({}))
        headers = {"content-type": content_type}
        http = {"base_url": service.url, "method": "POST", "headers": headers, "body": "{{ input.body }}"}
        team.apply({"recipes": {"post": {"http": http}}})
        finished = team.run("post", {"body": body})
        return service.requests[0] if service.requests else finished

    return run


def test_a_style_must_name_a_field(team):
    http = {"base_url": "https://example.com", "query": {"ids": [1]}, "query_styles": {"id": "comma"}}
    with pytest.raises(Invalid, match="Did you mean 'ids'"):
        team.apply({"recipes": {"list": {"http": http}}})


def parts_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="Content-Disposition"),
            part.get_filename(),
            part["Content-Type"],
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
    ]


@pytest.mark.parametrize(
    ("content_type", "media_type"),
    [
        ("application/pdf", "application/pdf"),
        ("Application/PDF; charset=ISO-8859-1", "application/pdf"),
        ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",) * 2,
        (None, "application/octet-stream"),
    ],
)
def test_a_binary_reply_is_a_file(receive, content_type, media_type):
    run = receive(PDF, content_type, path="invoices/invoice.pdf")
    assert (run.output, run.files) == (None, [FILE | {"media_type": media_type}])
    assert outbound("output_preview") == ["[file invoice.pdf]"]


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        ('attachment; filename="March 2026.pdf"', "March 2026.pdf"),
        ("attachment; filename=\"ete.pdf\"; filename*=UTF-8''%C3%A9t%C3%A9.pdf", "été.pdf"),
        ("attachment; filename*=UTF-8''%C3%A9t%C3%A9.pdf; filename=ete.pdf", "été.pdf"),
        ('attachment; filename="../../reports/a.pdf"', "a.pdf"),
        ("attachment; filename=C:\\reports\\a.pdf", "a.pdf"),
        ('attachment; filename=".."', "fetch.pdf"),
        ("inline", "fetch.pdf"),
    ],
)
def test_a_file_is_named_by_the_service_or_after_the_recipe(receive, disposition, name):
    [file] = receive(PDF, "application/pdf", {"Content-Disposition": disposition}, path="invoices/7").files
    assert file["name"] == name


def test_a_mapping_can_read_a_file_that_holds_text(receive):
    run = receive(b"a,b", "binary/octet-stream", recipe={"output": "{{ response.body }}"})
    assert run.output == "a,b"


def test_a_file_reaches_an_a2a_caller(team, receive):
    receive(PDF, "application/pdf", path="invoice.pdf")
    team.apply({"hosted": {"front": {"skills": ["fetch"]}}})
    [part] = team.client("front").send("Please")["artifacts"][0]["parts"]
    assert part == {"raw": FILE["bytes"], "filename": "invoice.pdf", "mediaType": "application/pdf"}


@pytest.mark.parametrize(("recipe", "files"), [({}, [FILE]), ({"files": []}, [])])
def test_a_file_passes_beside_a_mapped_output(receive, recipe, files):
    run = receive(PDF, "application/pdf", path="invoice.pdf", recipe={"output": "{{ response.status }}"} | recipe)
    assert (run.output, run.files) == (200, files)


def test_a_mapping_sees_the_file(receive):
    run = receive(PDF, "application/pdf", path="invoice.pdf", recipe={"output": "{{ response.files[0].name }}"})
    assert run.output == "invoice.pdf"


def test_a_file_is_kept_for_a_resumed_run(team, make_server):
    service = make_server(in_turn((200, PDF, {"Content-Type": "application/pdf"})))
    http = {"base_url": service.url, "method": "POST", "path": "invoice.pdf"}
    team.apply({"recipes": {"render": {"http": http, "output": "{{ response.body.id }}"}}})
    failed = team.run("render")
    team.apply({"recipes": {"render": {"http": http}}})
    resumed = team.finish(actions.resume_run(team.owner, failed))
    assert (failed.state, actions.outcome_of(resumed).files, len(service.requests)) == ("failed", [FILE], 1)


XML = '<?xml version="1.0" encoding="ISO-8859-15"?><price>5€</price>'


@pytest.mark.parametrize(
    ("content", "content_type", "output"),
    [
        ('{"item": "Crème, 5€"}'.encode("iso-8859-15"), "application/json; charset=ISO-8859-15", {"item": "Crème, 5€"}),
        ('["Crème"]'.encode("utf-16"), 'application/problem+json; charset="UTF-16"', ["Crème"]),
        ('["Crème"]'.encode("utf-8-sig"), "application/json; charset=utf8mb4", ["Crème"]),
        ('["<meta charset=koi8-r>é"]'.encode(), "application/json", ["<meta charset=koi8-r>é"]),
        ("髙橋①".encode("cp932"), "text/plain; charset=Shift_JIS", "髙橋①"),
        ("Crème".encode("cp850"), "text/plain; charset=cp850", "Crème"),
        ("a;é".encode("utf-16"), "text/csv", "a;é"),
        (XML.encode("iso-8859-15"), "application/xml", XML),
        ("a \ufffd b".encode(), "text/plain; charset=utf-8", "a \ufffd b"),
        (b'{"a":1}\n{"a":2}\n', "application/x-ndjson", '{"a":1}\n{"a":2}\n'),
        ("Crème".encode(), None, "Crème"),
        (b"", "application/pdf", ""),
    ],
)
def test_a_reply_is_read_in_the_charset_that_it_declares(receive, content, content_type, output):
    run = receive(content, content_type)
    assert (run.output, run.files) == (output, [])


@pytest.mark.parametrize("content_type", ["application/json", "text/plain; charset=utf-8"])
def test_a_reply_that_is_not_in_its_charset_fails(receive, content_type):
    assert receive('"Crème"'.encode("latin-1"), content_type).error_code == "bad_reply"


def test_an_error_is_read_in_its_charset(receive):
    run = receive("Référence à 5€".encode("iso-8859-15"), "text/plain; charset=iso-8859-15", status=400)
    assert run.error_message.endswith("HTTP 400: Référence à 5€")


@pytest.mark.parametrize(
    ("body", "content_type", "sent"),
    [
        ("5€", "text/xml; charset=ISO-8859-15", b"5\xa4"),
        ({"item": "è"}, "application/x-www-form-urlencoded; charset=latin1", b"item=%E8"),
        (["è"], "application/json; charset=utf-16-le", '["\\u00e8"]'.encode("utf-16-le")),
        ({"text": "è", "name": "a.txt"}, "text/plain; charset=latin1", b"\xe8"),
        ([{"a": 1}, {"a": 2}], "application/x-ndjson", b'{"a":1}\n{"a":2}\n'),
        ("--b\r\n\r\nx\r\n--b--", "multipart/mixed; boundary=b", b"--b\r\n\r\nx\r\n--b--"),
    ],
)
def test_a_body_is_written_as_its_content_type_says(send, body, content_type, sent):
    request = send(body, content_type)
    assert (request.body, request.headers.get_all("Content-Type")) == (sent, [content_type])


def test_a_multipart_body_carries_fields_and_files_in_order(send):
    nameless = FILE | {"name": ""}
    notes = {"name": "notes.csv", "text": "a,é"}
    request = send(
        {"title": "Crème", "scans": [FILE, nameless], "tags": [1, True], "no": None, "meta": {"a": 1}, "notes": notes},
        MULTIPART,
    )
    assert parts_of(request) == [
        ("title", None, None, "Crème".encode()),
        ("scans", "invoice.pdf", "application/pdf", PDF),
        ("scans", "scans.pdf", "application/pdf", PDF),
        ("tags", None, None, b"1"),
        ("tags", None, None, b"true"),
        ("meta", None, "application/json", b'{"a":1}'),
        ("notes", "notes.csv", "text/plain", "a,é".encode()),
    ]
    assert outbound("input_preview")[0].startswith("POST / title=Crème scans=[file invoice.pdf] scans=[file scans.pdf]")


def test_a_multipart_body_with_no_field_is_still_one(send):
    request = send({"note": None}, MULTIPART)
    assert request.body == f"--{request.headers.get_boundary()}--\r\n".encode()


def test_a_callers_file_is_uploaded_and_a_repeat_is_the_same_request(team, make_server):
    service = make_server(in_turn(None, {"id": 7}))
    http = {"base_url": service.url, "method": "POST", "idempotent": True, "headers": {"Content-Type": MULTIPART}}
    upload = {"http": http | {"body": {"file": "{{ message.files }}"}}}
    team.apply({"recipes": {"upload": upload}, "hosted": {"front": {"skills": ["upload"]}}})
    caller = team.client("front")
    part = {"raw": FILE["bytes"], "filename": "invoice.pdf", "mediaType": "application/pdf"}
    caller.post("SendMessage", {"message": caller.message("") | {"parts": [part]}})
    first, second = service.requests
    assert parts_of(first) == [("file", "invoice.pdf", "application/pdf", PDF)]
    assert first.body == second.body


@pytest.mark.parametrize("content_type", [None, "application/octet-stream"])
def test_a_file_can_be_the_whole_body(send, content_type):
    request = send(FILE, content_type)
    assert (request.body, request.headers["Content-Type"]) == (PDF, content_type or "application/pdf")


def test_a_json_file_is_sent_as_itself_under_its_own_media_type(team, make_server):
    service = make_server(in_turn({}))
    headers = {"Content-Type": "{{ input.media_type }}"}
    http = {"base_url": service.url, "method": "PUT", "headers": headers, "body": "{{ input }}"}
    team.apply({"recipes": {"put": {"http": http}}})
    team.run("put", {"name": "a.json", "media_type": "application/json", "text": "[1, 2]"})
    assert service.requests[0].body == b"[1, 2]"


@pytest.mark.parametrize(("body", "content_type"), [({"name": "Ann", "text": "Hi"}, None), (FILE, "application/json")])
def test_json_that_looks_like_a_file_stays_json(send, body, content_type):
    assert send(body, content_type).json == body


@pytest.mark.parametrize(
    ("body", "content_type", "words"),
    [
        ("5€", "text/plain; charset=latin1", "'\\u20ac', which its charset lacks"),
        ("a", "text/plain; charset=klingon", "the charset klingon is not known"),
        ("a", MULTIPART, "a multipart body is a mapping"),
        ({"a": 1}, "multipart/related", "a multipart body is a mapping"),
        ({"f": {"name": "a", "media_type": "", "url": "http://127.0.0.1:1/a"}}, MULTIPART, "given by its URL"),
        ({"f": FILE | {"bytes": "not base64"}}, MULTIPART, "must be base64"),
        ({"f": FILE | {"media_type": "a/b\r\nc"}}, MULTIPART, "line break"),
        ([FILE], "application/pdf", "list of files"),
    ],
)
def test_a_body_that_cannot_be_sent_is_refused(send, body, content_type, words):
    run = send(body, content_type)
    assert run.error_code == "invalid_input"
    assert words in run.error_message
