// The home page's charts.
import { keepDrawn, plot } from "./plots.js";

const { hours, points, zone } = dragoman.pageData("chart");

/** @type {Intl.DateTimeFormatOptions} */
const timeFormat = { timeZone: zone };
if (hours > 1) Object.assign(timeFormat, { month: "short", day: "numeric" });
if (hours < 24) Object.assign(timeFormat, { hour: "2-digit", minute: "2-digit" });
// A day is named by its noon, since a change of the clocks can move its start into the day before.
const labelOffset = hours === 24 ? 12 * 3_600_000 : 0;
const labels = points.map((point) =>
  new Date(Date.parse(point.start) + labelOffset).toLocaleString("en-GB", timeFormat),
);

/**
 * @param {string} canvasId
 * @param {"bar" | "line"} type
 * @param {string} unit
 * @param {{label: string, tone: string, value: (point: any) => number | null}[]} series
 */
function plotPoints(canvasId, type, unit, series) {
  const withData = series.map(({ label, tone, value }) => ({
    label,
    tone,
    data: points.map(value),
  }));
  plot(canvasId, type, labels, withData, { precision: 0, callback: (value) => value + unit });
}

function failureRate(point) {
  return point.calls ? (100 * point.failures) / point.calls : null;
}

function drawCharts() {
  plotPoints("calls", "bar", "", [
    { label: "Answered", tone: "accent", value: (point) => point.calls - point.failures },
    { label: "Failed or refused", tone: "bad", value: (point) => point.failures },
  ]);
  plotPoints("failures", "line", "%", [
    { label: "Failed or refused", tone: "bad", value: failureRate },
  ]);
  plotPoints("latency", "line", " ms", [
    { label: "Median", tone: "accent", value: (point) => point.median_ms },
    { label: "95th percentile", tone: "subtle", value: (point) => point.p95_ms },
  ]);
}

keepDrawn(drawCharts);
