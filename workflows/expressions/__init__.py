"""Templates and expressions: MiniJinja, made strict, read-only and bounded. See docs/reference/expressions.md."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import minijinja
from django.conf import settings

from plumbing.errors import Path
from plumbing.validation import quote
from workflows.expressions import runtime, values
from workflows.expressions.rewriting import Template, check_template, compile_template, describe_error
from workflows.expressions.syntax import OPENING
from workflows.expressions.times import as_duration, as_time
from workflows.expressions.translation import VARIABLE_PREFIX
from workflows.expressions.values import ExpressionError, as_text, look_up, snapshot_steps

__all__ = [
    "ExpressionError",
    "as_duration",
    "as_time",
    "condition_template",
    "render",
    "render_condition",
    "render_text",
    "templates",
]


def render(value: Any, names: Mapping[str, Any], place: Path = ()) -> Any:
    """Evaluate every template in `value`. The result may share lists and objects with `names`.

    `place` tells the value from the others that the same step renders, so that each gets its own `uuid()`.
    """
    if isinstance(value, str):
        if not OPENING.search(value):
            return value
        template = check_template(value)
        if template.path:
            return snapshot_steps(look_up(template.path, names), names)
        if template.expression:
            return _evaluate(template, names, place, text=False)
        return render_text(value, names, place=place)
    if isinstance(value, dict):
        return {key: _render_at(key, item, names, place) for key, item in value.items()}
    if isinstance(value, list):
        return [_render_at(index, item, names, place) for index, item in enumerate(value)]
    return value


def render_text(
    template: str, names: Mapping[str, Any], escape: Callable[[str], str] | None = None, place: Path = ()
) -> str:
    """Render a template as text. Null is empty, other values are JSON, and `escape` is applied to each value."""
    if not OPENING.search(template):
        return template
    compiled = check_template(template)
    if compiled.pieces is None:
        text = _evaluate(compiled, names, place, text=True, escape=escape)
        _check_length(len(text))
        return text
    texts = []
    length = 0
    for piece in compiled.pieces:
        if not isinstance(piece, str):
            piece = as_text(snapshot_steps(look_up(piece, names), names))
            piece = _apply_escape(piece, escape) if escape else piece
        texts.append(piece)
        length += len(piece)
        _check_length(length)
    return "".join(texts)


def render_condition(value: str | bool, names: Mapping[str, Any], place: Path = ()) -> bool:
    outcome = value if isinstance(value, bool) else render(condition_template(value), names, place)
    if not isinstance(outcome, bool):
        raise ExpressionError(
            f"A condition must give true or false, not {quote(outcome)}. Compare the value, or add '| bool'."
        )
    return outcome


def condition_template(condition: str) -> str:
    """Return a condition as a template, adding the braces if they were left out."""
    template = condition if "{{" in condition or "{%" in condition else f"{{{{ {condition} }}}}"
    if not compile_template(template).expression:
        raise ExpressionError("A condition is one expression: put all of it inside one pair of {{ }}.")
    return template


def templates(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Yield the path and source of each string in `value` that `render` would evaluate."""
    if isinstance(value, str) and OPENING.search(value):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from templates(item, (*path, key))


def _render_at(key: str | int, value: Any, names: Mapping[str, Any], place: Path) -> Any:
    try:
        return render(value, names, (*place, key))
    except ExpressionError as error:
        error.path = (key, *error.path)
        raise


def _apply_escape(text: str, escape: Callable[[str], str]) -> str:
    try:
        return escape(text)
    except ValueError:
        raise ExpressionError(f"{quote(text)} cannot be used here.") from None


def _check_length(length: int) -> None:
    if length > settings.LIMIT_REPLY_BYTES:
        raise ExpressionError(f"The text is longer than the limit of {settings.LIMIT_REPLY_BYTES} characters.")


@lru_cache(maxsize=1)
def _environment(fuel: int) -> minijinja.Environment:
    """Return the environment that all threads share. MiniJinja holds no lock while it renders."""
    return minijinja.Environment(
        fuel=fuel,
        debug=False,
        keep_trailing_newline=True,
        filters=runtime.FILTERS,
        globals=runtime.GLOBALS,
    )


def _evaluate(
    template: Template, names: Mapping[str, Any], place: Path, text: bool, escape: Callable[[str], str] | None = None
) -> Any:
    fuel = settings.TEMPLATE_FUEL
    environment = _environment(fuel)
    evaluation = values.Evaluation(names, fuel, escape, place)
    token = values.current_evaluation.set(evaluation)
    try:
        if text or not template.expression:
            # Until the template assigns a variable, the variable holds the value given under its name.
            given = template.variables & names.keys()
            context = {VARIABLE_PREFIX + name: snapshot_steps(names[name], names) for name in given}
            return environment.render_str(template.text, **context)
        result = environment.eval_expr(template.expression)
        return result if id(result) in evaluation.looked_up else values.to_json_data(result)
    except minijinja.TemplateError as error:
        raise ExpressionError(values.OUT_OF_FUEL if error.kind == "OutOfFuel" else describe_error(error)) from None
    except RecursionError:
        raise ExpressionError("A value is nested too deeply.") from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ExpressionError(f"A filter or method cannot take these values: {str(error)[:200]}.") from None
    finally:
        values.current_evaluation.reset(token)
