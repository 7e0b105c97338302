// The Usage page's charts.
import { keepDrawn, plot } from "./plots.js";

const TONES = ["accent", "good", "busy", "wary", "bad"];
const LONGEST_LABEL = 24;

const { days, series } = dragoman.pageData("chart");
const labels = days.map((day) =>
  new Date(day).toLocaleDateString("en-GB", { timeZone: "UTC", month: "short", day: "numeric" }),
);

function shortened(label) {
  return label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
}

function drawFigure(figure, ticks) {
  const bars = series.map((group, index) => ({
    label: shortened(group.label),
    tone: group.is_rest ? "subtle" : TONES[index],
    data: group[figure],
  }));
  plot(figure, "bar", labels, bars, ticks);
}

keepDrawn(() => {
  drawFigure("cost", {});
  drawFigure("tokens", { precision: 0 });
  drawFigure("calls", { precision: 0 });
});
