"""The data of the Usage page's charts: each day of the largest groups, and of the rest together."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from audit.usage.reports import DAY, Report, Row

GROUPS_DRAWN = 5
REST = "Everything else"


def chart_data(report: Report, grouping: str, groups: list[Row]) -> dict[str, Any]:
    """`groups` are the report's rows for the grouping, the largest first."""
    assert report.since and report.until
    days = [report.since + timedelta(days=number) for number in range((report.until - report.since).days + 1)]
    names = [] if grouping == DAY else [group[grouping] for group in groups if group[grouping]][:GROUPS_DRAWN]
    by_name: dict[str, dict[date, list[Decimal]]] = {name: {} for name in names}
    rest = {row[DAY]: _figures(row) for row in report.rows([DAY])}
    for row in report.days_of(grouping, names) if names else ():
        figures = _figures(row)
        by_name[row[grouping]][row[DAY]] = figures
        # More calls may have been counted between the two reads.
        whole = rest.get(row[DAY], figures)
        rest[row[DAY]] = [max(total - part, Decimal(0)) for total, part in zip(whole, figures, strict=True)]

    series = [_series(name, by_day, days) for name, by_day in by_name.items()]
    if any(map(any, rest.values())):
        series.append(_series(REST if names else "All", rest, days) | {"is_rest": bool(names)})
    return {"days": days, "series": series}


def _figures(row: Row) -> list[Decimal]:
    return [Decimal(row["cost"]), Decimal(row["input_tokens"] + row["output_tokens"]), Decimal(row["calls"])]


def _series(label: str, by_day: dict[date, list[Decimal]], days: list[date]) -> dict[str, Any]:
    series: dict[str, Any] = {"label": label}
    for index, name in enumerate(("cost", "tokens", "calls")):
        series[name] = [float(by_day[day][index]) if day in by_day else 0 for day in days]
    return series
