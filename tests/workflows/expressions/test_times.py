"""Times, durations, hashes and base64."""

from datetime import UTC, datetime

import pytest

from workflows.expressions import ExpressionError, as_duration, as_time, render

PARIS = "'Europe/Paris'"  # in 2030 its clocks skip 02:00 to 03:00 on 31 March, and repeat that hour on 27 October


def evaluate(source):
    return render(f"{{{{ {source} }}}}", {})


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("'2030-01-31' | parse_time", "2030-01-31T00:00:00Z"),
        ("'2030-01-31 09:30+0100' | parse_time", "2030-01-31T09:30:00+01:00"),
        ("'2030-01-31T09:30:00.123456789Z' | parse_time", "2030-01-31T09:30:00.123456Z"),
        ("'Thu, 31 Jan 2030 09:30:00 GMT' | parse_time", "2030-01-31T09:30:00Z"),
        ("86400.5 | parse_time", "1970-01-02T00:00:00.500000Z"),
        ("20300131 | parse_time('%Y%m%d')", "2030-01-31T00:00:00Z"),
        (f"'1/7/2030 9:30' | parse_time('%d/%m/%Y %H:%M', {PARIS})", "2030-07-01T09:30:00+02:00"),
        (f"'2030-03-31T02:30' | parse_time(zone={PARIS})", "2030-03-31T03:30:00+02:00"),
        (f"'2030-01-31T23:30:00Z' | format_time('%a %-d %B %Y, %H:%M %Z', {PARIS})", "Fri 1 February 2030, 00:30 CET"),
        ("'2030-01-31T23:30:00-05:00' | format_time('%d %H%%')", "31 23%"),
        ("'2030-01-31T23:30:00Z' | in_zone('Asia/Kolkata')", "2030-02-01T05:00:00+05:30"),
        ("'2030-01-31' | add_time(months=1)", "2030-02-28T00:00:00Z"),
        ("'2032-02-29' | add_time(years=-1, weeks=1)", "2031-03-07T00:00:00Z"),
        ("'2030-01-31' | add_time('-1h30m', seconds=0.5)", "2030-01-30T22:30:00.500000Z"),
        (f"'2030-03-30T12:00:00+01:00' | add_time(days=1, zone={PARIS})", "2030-03-31T12:00:00+02:00"),
        (f"'2030-03-30T12:00:00+01:00' | add_time(hours=24, zone={PARIS})", "2030-03-31T13:00:00+02:00"),
        (f"'2030-10-27T02:30:00+01:00' | add_time(minutes=1, zone={PARIS})", "2030-10-27T02:31:00+01:00"),
        (f"'2030-10-27T02:30:00+01:00' | start_of('hour', {PARIS})", "2030-10-27T02:00:00+01:00"),
        (f"'2030-10-27T12:00:00Z' | start_of('day', {PARIS})", "2030-10-27T00:00:00+02:00"),
        ("['2030-01-28T09:00Z', '2030-02-03T09:00Z'] | map('start_of', 'week') | unique", ["2030-01-28T00:00:00Z"]),
        ("'2030-05-17T09:00Z' | start_of('month')", "2030-05-01T00:00:00Z"),
        ("'2030-01-31T10:00:00+01:00' | seconds_since('2030-01-31T10:00:00Z')", -3600),
        ("'1970-01-02' | timestamp", 86400),
        ("'1h30m' | to_seconds", 5400),
        ("'2030-01-31T10:00:00+01:00' < '2030-01-31T09:30:00Z'", True),
        ("'2030-01-31T10:00:00.5Z' > '2030-01-31T10:00:00Z'", True),
        ("['2030-01-31T10:00+02:00', '2030-01-31T09:00Z'] | max", "2030-01-31T09:00Z"),
        ("[['2030-01-31T10:00+02:00'], ['2030-01-31T09:00Z']] | max", ["2030-01-31T09:00Z"]),
        ("'abc' | sha256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ("'abc' | sha1", "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("'abc' | md5", "900150983cd24fb0d6963f7d28e17f72"),
        ("('abc' | sha512)[:16]", "ddaf35a193617aba"),
        ("['é??>' | b64encode, '??>' | b64encode(urlsafe=true)]", ["w6k/Pz4=", "Pz8-"]),
        ("['w6k/\\nPz4=', 'w6k_Pz4'] | map('b64decode')", ["é??>", "é??>"]),
    ],
)
def test_right_values(source, value):
    assert evaluate(source) == value


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("'31/01/2030' | add_time(days=1)", "Expected a time such as"),
        ("'2030-02-30' | timestamp", "Expected a time such as"),
        ("1900000000000 | parse_time", "Expected a time such as"),
        ("none | format_time('%Y')", "'format_time' needs a time, not null"),
        ("'01/02/2030' | parse_time", "cannot read '01/02/2030' with no format"),
        ("'1 1' | parse_time('%d %d')", "cannot read"),
        ("'2030-01-31' | format_time('%s')", "cannot hold '%s'"),
        ("'2030-01-31' | in_zone('Europe/Pariss')", "Did you mean 'Europe/Paris'"),
        ("'2030-01-31' | in_zone('localtime')", "Unknown time zone"),
        ("'2030-01-31' | add_time(days=1.5)", "needs a whole number as 'days'"),
        ("'2030-01-31' | add_time('soon')", "Expected a duration"),
        ("'9999-12-31' | add_time(days=1)", "out of range"),
        ("'a*b' | b64decode", "needs base64"),
        ("'/w==' | b64decode", "not UTF-8"),
        ("now()", r"'now\(\)' cannot be used here"),
    ],
)
def test_clear_errors(source, message):
    with pytest.raises(ExpressionError, match=message):
        evaluate(source)


def test_a_value_as_a_duration_or_a_time():
    assert [as_duration(value) for value in (90, "1h30m", "2.5", -4)] == [90, 5400, 2.5, 0]
    moment = datetime(2030, 1, 31, 9, tzinfo=UTC)
    assert {as_time(value) for value in ("2030-01-31T10:00+01:00", "2030-01-31 09:00", moment.timestamp())} == {moment}
    for value in (None, True, "soon", [1], 1e300):
        for convert in (as_duration, as_time):
            with pytest.raises(ExpressionError, match="Expected a"):
                convert(value)
