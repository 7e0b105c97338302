"""Each filter, test, operator, method and statement gives the right value or a clear error, whatever it is given."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workflows.expressions import ExpressionError, filters, render

# Values that come from data take another way into MiniJinja than those written in the template.
DATA = {
    "none": None,
    "yes": True,
    "half": 2.5,
    "digits": "12",
    "nan": "NaN",
    "empty": "",
    "word": "Été",
    "nothing": [],
    "numbers": [2, 1],
    "mixed": [1, "a", None],
    "fields": {"b": 1, "a": None},
    "by_id": {"7": "seven"},
    "rows": [{"sku": "a", "n": 2}, {"sku": "A", "n": 1}, {"sku": "b", "n": 2}],
    "noisy": 0.43499999999999994,
}


def evaluate(source):
    return render(source if "{%" in source else f"{{{{ {source} }}}}", {"d": DATA})


RIGHT_VALUES = [
    # Arithmetic
    ("0.1 + 0.2", 0.3),
    ("0.1 + 0.2 > 0.3", False),
    ("(19.99 * 100) | int", 1999),
    ("[0.3 // 0.1, 0.3 % 0.1, 1.1 ** 2, 1 / 3 * 3]", [3, 0, 1.21, 1]),
    ("[-7 // 2, -7 % 2, 2 ** -1, 9 ** 0.5, - -2]", [-4, 1, 0.5, 3, 2]),
    ("2 ** 64 + 1", 2**64 + 1),
    ("[0.1, 0.2] | sum", 0.3),
    ("[1 / 3, 1 / 3, 1 / 3] | sum(start=1)", 2),
    ("d.nothing | sum", 0),
    ("[d.word + '!', d.numbers + [3], '0' * 2, 2 * '-']", ["Été!", [2, 1, 3], "00", "--"]),
    # Rounding and conversion
    ("[2.5, 3.5, -2.5, 0.4] | map('round')", [3, 4, -3, 0]),
    ("[2.675 | round(2), d.noisy | round(2), 1250 | round(-2)]", [2.68, 0.44, 1300]),
    ("[2.1 | round(0, 'ceil'), -2.1 | round(method='floor')]", [3, -3]),
    ("1700000000.123456 | round(6)", 1700000000.123456),
    ("[' 3 ', '3.7', '1e3', -3.7, true] | map('int')", [3, 3, 1000, -3, 1]),
    ("'12345678901234567890123' | int", 12345678901234567890123),
    ("[d.nan | int(5), d.none | int(5), 'inf' | float(5), '2.5' | float(5)]", [5, 5, 5, 2.5]),
    ("['ff' | int(base=16), 'fg' | int(0, 16)]", [255, 0]),
    ("['false', ' No ', 'OFF', '0', '', null, 0, []] | map('bool') | unique", [False]),
    ("['true', 'some note', 2, [0]] | map('bool') | unique", [True]),
    ("[1, 1.5, 0, [5]] | map('pluralize')", ["", "s", "s", ""]),
    ("1500 | filesizeformat(binary=true)", "1.5 KiB"),
    ("-2.5 | abs", 2.5),
    # Equality and membership
    ("['items' in d.fields, 'get' in d.fields, 'a' in d.fields]", [False, False, True]),
    ("d.rows | selectattr('items', 'defined')", []),
    ("[d.yes == 1, 0 == false, d.yes in [1], [true] == [1], d.digits == 12]", [False] * 5),
    ("[1 == 1.0, (2, 1) == d.numbers, d.fields == {'a': null, 'b': 1}, [1] in [[1]], 2 in '123']", [True] * 5),
    ("[7 in d.by_id, d.by_id[7], d.by_id.get(7), {404: 'gone'}[404]]", [True, "seven", "seven", "gone"]),
    ("['09' < '10', '2026-01-09' < '2026-01-10']", [True, True]),
    # Order
    ("['b', 'Zoé', 'É', 'a', 'f'] | sort", ["a", "b", "É", "f", "Zoé"]),
    ("['b', 'C'] | sort(case_sensitive=true)", ["C", "b"]),
    ("[['b', 'C'] | max, [2, 1.5] | min, d.rows | min(attribute='n')]", ["C", 1.5, {"sku": "A", "n": 1}]),
    ("d.rows | sort(attribute='n, sku', reverse=true) | join(attribute='sku')", "baA"),
    ("[true, false] | sort", [False, True]),
    ("[[1, 'B'], [1, 'a'], [1], [0, 'z']] | sort", [[0, "z"], [1], [1, "a"], [1, "B"]]),
    ("d.fields | items | sort", [["a", None], ["b", 1]]),
    ("{'a': 2, 'b': 1} | dictsort(by='value')", [["b", 1], ["a", 2]]),
    # Lists
    ("['a', 'A', 'a', 1, true, 1.0, '1', [1], [1]] | unique", ["a", "A", 1, True, "1", [1]]),
    ("['é', 'É'] | unique(case_sensitive=false)", ["é"]),
    ("d.rows | groupby('sku') | map(attribute='grouper')", ["a", "A", "b"]),
    ("d.rows | groupby('sku', case_sensitive=false) | map(attribute='list') | map('length')", [2, 1]),
    ("[{'k': 'x'}, {'k': null}] | groupby('k') | map('first')", [None, "x"]),
    ("[d.nothing | first, d.nothing | first is none, d.nothing | last is defined]", [None, True, False]),
    ("[d.nothing | max | default(0), (1 if false) | default(2), d.none | default(3, boolean=true)]", [0, 2, 3]),
    ("d.mixed | reject('none') | select('string')", ["a"]),
    ("[d.numbers | chain([3]), d.by_id | chain({'8': 8})]", [[2, 1, 3], {"7": "seven", "8": 8}]),
    ("d.numbers | zip(['a', 'b', 'c'])", [[2, "a"], [1, "b"]]),
    ("[d.mixed.index(null), [1, true].count(1), d.fields.values(), d.none | list]", [2, 1, [1, None], []]),
    ("[d.word[0], d.word[::-1], d.word | length, d.word | last, d.numbers[-1:]]", ["É", "étÉ", 3, "é", [1]]),
    ("[range(5, 0, -2), dict(d.by_id, a=1), dict(**d.by_id)]", [[5, 3, 1], {"7": "seven", "a": 1}, {"7": "seven"}]),
    # Text
    *[(f"d.none | {name}", "") for name in ("trim", "upper", "lower", "title", "capitalize", "escape", "striptags")],
    *[(f"d.none | {name}", "") for name in ("indent", "truncate", "wordwrap", "urlencode", "replace('o', '0')")],
    ("[d.yes | trim, 2.0 | upper, d.half | wordwrap, 'a1' | replace(1, null)]", ["true", "2", "2.5", "a"]),
    ("','.join([null, true, 1.0])", ",true,1"),
    ("2.5 | money | replace('.', ',')", "2,50"),
    ("[' a b '.split(), 'a,b,c' | split(',', 1), 'a\\r\\nb\\n' | lines]", [["a", "b"], ["a", "b,c"], ["a", "b"]]),
    ("[d.word.find('t'), d.word.startswith(['x', 'É']), 'xax'.rstrip('x')]", [1, True, "xa"]),
    ("['hello big world again' | truncate(9), 'ab cd' | wordwrap(2, wrapstring='|')]", ["hello...", "ab|cd"]),
    ("'1 < 2 and x<y' | striptags", "1 < 2 and x<y"),
    ("'<p>a@x.org</p><p>b<b>c</b> &amp; 1 < 2</p><script>f()</script>' | striptags", "a@x.org bc & 1 < 2"),
    ("{'q': 'é &', 'all': true, 'page': null} | urlencode", "q=%C3%A9%20%26&all=true"),
    ("'a' | tojson | escape", "&quot;a&quot;"),
    ("d.numbers | tojson(true)", "[\n  2,\n  1\n]"),
    (r"'ab' | regex_replace('(?P<first>a)(x)?', 'é\\1\\2\\g<first>\\n')", "éaa\nb"),
    ("'%s|%s|%s|%3s|%03d|100%%' | format(null, true, ['é'], 'é', 7)", '|true|["é"]|  é|007|100%'),
    ("['%.2f' | format(2.675), '%(b).1f' | format(d.fields), '%(a)s' | format(a=1)]", ["2.68", "1.0", "1"]),
    ("'{}|{:>5}|{:,.2f}|{:.0%}|{row.sku}'.format(null, true, 1000.125, 0.125, row=d.rows[0])", "| true|1,000.13|13%|a"),
    # Tests
    ("[d.yes is number, d.yes is integer, d.none is iterable, d.none is startingwith 'N']", [False] * 4),
    ("[d.none is null, 2.0 is even, 0.3 is divisibleby 0.1, d.half is float, 'é1' is lower]", [True] * 5),
    # Statements
    ("{% for x in d.none %}a{% else %}none{% endfor %}", "none"),
    ("{% for (a, b), c in [[[1, 2], 3]] %}{{ a }}{{ b }}{{ c }}{% endfor %}", "123"),
    ("{% set a, b = d.numbers %}{% set d = a - b %}{{ d }}", "1"),
    ("{% set x = d.nothing | first %}{{ x is defined }} {{ x | default('-') }}", "false -"),
    ("{% for r in d.rows %}{% set n = r.n * 2 %}{% set n = n + 1 %}{{ n }}{% endfor %}", "535"),
    ("{% for n in d.numbers %}{% set n = n + 1 %}{{ n }}{% endfor %}", "32"),
    ("{% set s = '-' %}{% for n in d.numbers %}{% if n > 1 %}{% set s = '+' %}{% endif %}{{ s }}{% endfor %}", "+-"),
    ("{% for n in d.numbers %}{% set a = n %}{% endfor %}{% set a = 0 %}{{ a }}", "0"),
    ("{% for n in d.nothing %}{% else %}{% set a = 1 %}{% endfor %}{{ a }}", "1"),
    (
        "{% for n in [5, 5] %}{{ loop.cycle(1, 2) }}{{ loop.changed(n) }}{{ loop.previtem | d }}{% endfor %}",
        "1true2false5",
    ),
    ("{% for a in [1, 2] %}{% set outer = loop %}{% for b in [1] %}{{ outer.index }}{% endfor %}{% endfor %}", "12"),
]


@pytest.mark.parametrize(("source", "expected"), RIGHT_VALUES)
def test_gives_the_right_value(source, expected):
    # Compared as JSON, because Python takes true for 1.
    assert json.dumps(evaluate(source)) == json.dumps(expected)


LOST = "inside {% for %} is lost"
CLEAR_ERRORS = [
    ("d.yes + 1", "'+' needs a number, not true"),
    ("d.none - 1", "default(0, true)"),
    ("-d.digits", "'-' needs a number, not '12'"),
    ("d.digits + d.digits", "To add them, convert them"),
    ("d.word + 1", "use '~'"),
    ("2 * '1.5'", "'*' needs a number, not '1.5'"),
    ("1e308 * 10 == 1e308 * 100", "Unable to calculate"),
    ("(-8) ** 0.5", "Unable to calculate"),
    ("2 ** 200", "too large"),
    ("-2 ** 2", "Put brackets around a power"),
    ("2 ** 3 ** 2", "Put brackets around a power"),
    ("[1, true] | sum", "'sum' needs a number, not true"),
    *[
        (f"'{text}' | {name}", f"'{name}' needs a number")
        for name in ("int", "float", "money")
        for text in ("NaN", "inf", "-Infinity", "1e999", "1_0", "1,5", "")
    ],
    ("d.digits | round", "'round' needs a number"),
    ("d.half | round(0, 'even')", "'common' or 'floor' or 'ceil'"),
    ("d.digits | pluralize", "'pluralize' needs a number or a list"),
    *[
        (f"{value} | {name}", f"'{name}' {words}")
        for name in ("sort", "min", "max")
        for value, words in [
            ("[1, null]", "cannot order null"),
            ("[null]", "cannot order null"),
            ("[1, '2']", "cannot compare"),
            ("[1, true]", "cannot compare"),
            ("[[1], ['a']]", "cannot compare"),
            ("['9', '10']", "would put '10' before '9'"),
            ("d.rows", "cannot order a mapping"),
            ("d.none", "needs a list, not null"),
            ("d.digits", "needs a list, not '12'"),
        ]
    ],
    ("d.fields | dictsort(by='value')", "cannot order null"),
    ("[{'k': 1}, {'k': '1'}] | groupby('k')", "'groupby' cannot compare"),
    ("d.rows | max(attribute='m')", "'item.m' is undefined"),
    ("d.digits < '9'", "would put '12' before '9'"),
    ("1 in [1] == true", "Put brackets"),
    ("d.none in 'None'", "cannot look for null in text"),
    ("1 is in d.none", "not null"),
    *[(f"d.none | {name}", "default([], true)") for name in ("unique", "select", "map('trim')", "zip([1])", "first")],
    ("d.numbers | chain('ab')", "'chain' needs a list or a mapping"),
    ("d.numbers | chain(d.fields)", "not both"),
    ("d.numbers | batch(true)", "as 'size'"),
    ("d.numbers.index(5)", "did not find 5"),
    ("d.numbers[true]", "has nothing at true"),
    ("d.none[1:]", "needs a list or text, not null"),
    ("d.absent[1:] | default('')", "'d.absent' is undefined"),
    ("{null: 1}", "as 'key', not null"),
    ("{1: 'a', '1': 'b'}", "two keys"),
    ("range(1, d.none)", "as 'stop', not null"),
    ("d.numbers | upper", "'upper' needs text, not a list"),
    ("d.mixed | map('split')", "'split' needs text, not 1"),
    ("d.word | replace(d.none, 'x')", "as 'old', not null"),
    ("d.word | split(d.empty)", "as 'sep'"),
    ("d.word | regex_search(d.none)", "as 'pattern'"),
    ("','.join(d.word)", "'join' needs a list"),
    ("d.none.lower()", "'.lower()' cannot be used on null"),
    ("d.word.lowr()", "Did you mean 'lower'?"),
    ("d.word | replace('a')", "'replace' needs a value as 'new'"),
    ("d.numbers | sort(revers=true)", "Did you mean 'reverse'?"),
    (r"d.word | regex_replace('(t)', '\1')", "control character"),
    (r"d.word | regex_search('\bt')", "control character"),
    (r"d.word | regex_replace('t', '\\2')", "not a group"),
    ("'%s' | format(1, 2)", "no place for 2"),
    ("'%s %s' | format(1)", "too few values"),
    ("'%s'.format(1)", "no place for 1"),
    ("'%d' | format(d.half)", "needs a whole number"),
    ("'{0.__class__}'.format(d)", "is undefined"),
    ("d.digits is even", "'even' needs a whole number"),
    ("d.half is odd", "'odd' needs a whole number"),
    ("d.half is nmber", "Did you mean 'number'?"),
    ("d.numbers | select('od')", "Did you mean 'odd'?"),
    ("{% for c in d.word %}{% endfor %}", "'for' needs a list"),
    ("{% for k, v in d.fields %}{% endfor %}", "'| items'"),
    ("{% for a, b in d.rows %}{% endfor %}", "2 names need a list of 2, not a mapping"),
    ("{% set t = 0 %}{% for n in d.numbers %}{% set t = t + n %}{% endfor %}{{ t }}", LOST),
    ("{% set t = 0 %}{% for n in d.numbers %}{% set t = t + n %}{{ t }}{% endfor %}", LOST),
    ("{% set s = '' %}{% for n in d.numbers %}{{ s }}{% set s = ',' %}{% endfor %}", LOST),
    ("{% for n in d.numbers %}{% if n %}{% set seen = true %}{% endif %}{% endfor %}{{ seen is defined }}", LOST),
    ("{% set t = 0 %}{% for a in [1] %}{% for b in [1] %}{% set t = b %}{% endfor %}{% endfor %}{{ t }}", LOST),
]


@pytest.mark.parametrize(("source", "words"), CLEAR_ERRORS)
def test_refuses_with_a_clear_error(source, words):
    with pytest.raises(ExpressionError) as caught:
        evaluate(source)
    assert words in caught.value.message


CALLS = [
    *[f"a | {name}" for name in filters.FILTERS],
    *[f"a is {name}" for name in filters.TESTS if name.isidentifier()],
    *[f"a.{name}" for name in sorted(filters.METHOD_NAMES)],
]
OPERATIONS = [f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "~", "==", "<", "in")]


@pytest.mark.parametrize("source", [call + arguments for call in CALLS for arguments in ("()", "(b)")] + OPERATIONS)
def test_no_value_shows_python_or_rust(source):
    for a, b in itertools.product(DATA.values(), repeat=2):
        try:
            shown = json.dumps(render(f"{{{{ {source} }}}}", {"a": a, "b": b}), allow_nan=False)
        except ExpressionError as error:
            assert error.message.startswith(("'", "Unable to calculate", "Unknown t", "Write 'map'", "Expected a")), (
                a,
                b,
            )
        else:
            assert "None" not in shown and "object at" not in shown, (a, b)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.decimals("-9999", "9999", places=3), st.decimals("-9999", "9999", places=3))
def test_arithmetic_agrees_with_decimals_and_round_with_money(a, b):
    names = {"a": float(a), "b": float(b)}
    assert render("{{ [a + b, a - b, a * b] }}", names) == [float(a + b), float(a - b), float(a * b)]
    assert render("{{ a | round(2) == a | money == ('%.2f' | format(a) | float) }}", names) is True
