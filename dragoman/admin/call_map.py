"""Home's map of who calls whom: callers, then what they call, then what that calls in turn."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.urls import reverse
from django.utils import timezone

from audit import edges
from audit.edges import Edge
from audit.models import Invocation

INBOUND = Invocation.Direction.INBOUND
OUTBOUND = Invocation.Direction.OUTBOUND
UNKNOWN_SOURCE = "(tests and others)"
SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "day": 86_400}

# For each direction: how many edges are drawn, and how many of those are chosen for their failures.
MAX_DRAWN = 12
MAX_DRAWN_FOR_FAILURES = 4
MAX_LISTED = 100

# The drawing's measures, in its own units.
WIDTH = 1100
NODE_WIDTH = 180
COLUMN_STEP = (WIDTH - NODE_WIDTH) // 2
LABEL_WIDTH = 150
ROW_HEIGHT = 28  # each edge ends in a row of its own, so that no two labels overlap
NODE_PADDING = 4
NODE_GAP = 12
HEADING_HEIGHT = 30
COLUMN_TITLES = ("Callers", "Hosted agents and runs", "What they call")


@dataclass(eq=False)
class Node:
    name: str
    kind: str
    column: int
    incoming: list["Link"] = field(default_factory=list)
    y: int = 0

    @property
    def x(self) -> int:
        return self.column * COLUMN_STEP

    @property
    def height(self) -> int:
        return max(len(self.incoming), 1) * ROW_HEIGHT + 2 * NODE_PADDING

    @property
    def middle(self) -> int:
        return self.y + self.height // 2


@dataclass(eq=False)
class Link:
    """An edge as the page shows it. Only a link that is drawn has a `path`."""

    source: Node
    target: Node
    edge: Edge
    rate: str
    url: str
    path: str = ""
    label_y: int = 0
    thickness: int = 1

    @property
    def failure_share(self) -> str:
        percent = 100 * self.edge.failures / self.edge.calls
        if 0 < percent < 1:
            return "<1%"
        return f"{int(percent)}%"

    @property
    def state(self) -> str:
        share = self.edge.failures / self.edge.calls
        if share >= 0.1:
            return "bad"
        return "wary" if share >= 0.01 else ""


def call_map(since: datetime) -> dict[str, Any]:
    found = edges.since(since)
    known = [edge for edge in found if edge.pair.source or edge.pair.direction == OUTBOUND]
    drawn = [*_worth_drawing(known, INBOUND), *_worth_drawing(known, OUTBOUND)]
    listed = sorted({*known[:MAX_LISTED], *drawn}, key=lambda edge: (-edge.calls, edge.pair))

    nodes: dict[tuple[int, str, str], Node] = {}
    links = {edge: _link(edge, nodes, since) for edge in listed}
    drawn_links = [links[edge] for edge in drawn]
    columns = _place_nodes(drawn_links)
    _route(drawn_links)
    shown_nodes = [node for column in columns for node in column]
    return {
        "width": WIDTH,
        "height": max((node.y + node.height for node in shown_nodes), default=0) + 1,
        "node_width": NODE_WIDTH,
        "headings": [(title, index * COLUMN_STEP) for index, title in enumerate(COLUMN_TITLES) if columns[index]],
        "nodes": shown_nodes,
        "drawn": drawn_links,
        "listed": list(links.values()),
        "count": len(known),
        "strangers": sum(edge.calls for edge in found) - sum(edge.calls for edge in known),
        "strangers_url": _calls_url(since, direction=INBOUND, status="rejected"),
    }


def _worth_drawing(known: list[Edge], direction: str) -> list[Edge]:
    """The busiest edges, and the quieter ones that fail most."""
    candidates = [edge for edge in known if edge.pair.direction == direction]
    busiest = candidates[: MAX_DRAWN - MAX_DRAWN_FOR_FAILURES]
    others = sorted(candidates[len(busiest) :], key=lambda edge: -edge.failures)
    return busiest + others[:MAX_DRAWN_FOR_FAILURES]


def _link(edge: Edge, nodes: dict[tuple[int, str, str], Node], since: datetime) -> Link:
    def node(column: int, name: str, kind: str = "") -> Node:
        return nodes.setdefault((column, name, kind), Node(name, kind, column))

    pair = edge.pair
    if pair.direction == INBOUND:
        source = node(0, pair.source)
        target = node(1, pair.target)
        url = _calls_url(since, direction=INBOUND, caller=pair.source, agent=pair.target)
    else:
        source = node(1, pair.source or UNKNOWN_SOURCE)
        target = node(2, pair.target, dict(Invocation.Kind.choices).get(pair.kind, pair.kind))
        url = _calls_url(since, direction=OUTBOUND, via=pair.source, agent=pair.target, kind=pair.kind)
    return Link(source, target, edge, _rate(edge.calls, since), url)


def _calls_url(since: datetime, **filters: str) -> str:
    query = {name: value for name, value in filters.items() if value}
    query["since"] = f"{timezone.localtime(since):%Y-%m-%dT%H:%M}"
    return reverse("admin:audit_invocation_changelist", query=query)


def _rate(calls: int, since: datetime) -> str:
    """The mean rate over the period, in the shortest unit that has at least one call."""
    per_second = calls / (timezone.now() - since).total_seconds()
    unit = next((unit for unit, seconds in SECONDS_PER_UNIT.items() if per_second * seconds >= 1), "day")
    rate = per_second * SECONDS_PER_UNIT[unit]
    return f"{rate:,.0f}/{unit}" if rate >= 10 else f"{rate:.2g}/{unit}"


def _place_nodes(links: list[Link]) -> list[list[Node]]:
    """Stack each column. A node is put level with those that call it, so that few edges cross."""
    columns: list[list[Node]] = [[] for _ in COLUMN_TITLES]
    for link in links:
        link.target.incoming.append(link)
        for node in (link.source, link.target):
            if node not in columns[node.column]:
                columns[node.column].append(node)
    for column in columns:
        column.sort(key=_mean_height_of_sources)
        y = HEADING_HEIGHT
        for node in column:
            node.y = y
            y += node.height + NODE_GAP
    return columns


def _mean_height_of_sources(node: Node) -> float:
    if not node.incoming:
        return float("inf")
    return sum(link.source.middle for link in node.incoming) / len(node.incoming)


def _route(links: list[Link]) -> None:
    """Give each link a curve from its source, and then a straight piece that carries its label."""
    most_calls = max((link.edge.calls for link in links), default=1)
    for link in links:
        rows = sorted(other.source.y for other in link.target.incoming)
        end_y = link.target.y + NODE_PADDING + (rows.index(link.source.y) + 1) * ROW_HEIGHT - ROW_HEIGHT // 4
        start_x = link.source.x + NODE_WIDTH
        start_y = link.source.middle
        label_x = link.target.x - LABEL_WIDTH
        bend_x = (start_x + label_x) // 2
        link.path = f"M{start_x} {start_y}C{bend_x} {start_y} {bend_x} {end_y} {label_x} {end_y}H{link.target.x}"
        link.label_y = end_y - 7
        link.thickness = 1 + round(4 * link.edge.calls / most_calls)
