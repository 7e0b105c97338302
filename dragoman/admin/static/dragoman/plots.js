// Charts in the theme's colours. A canvas cannot read CSS variables, so a change of theme redraws them.

function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {string} canvasId
 * @param {"bar" | "line"} type bars are stacked
 * @param {string[]} labels
 * @param {{label: string, tone: string, data: (number | null)[]}[]} series
 * @param {object} ticks Chart.js's options for the ticks of the values
 */
export function plot(canvasId, type, labels, series, ticks) {
  const datasets = series.map(({ label, tone, data }) => ({
    label,
    data,
    borderColor: themeColor(tone),
    backgroundColor: themeColor(tone),
    borderWidth: type === "line" ? 2 : 0,
    pointRadius: 2,
  }));
  const color = themeColor("subtle");
  const stacked = type === "bar";
  Chart.getChart(canvasId)?.destroy();
  new Chart(canvasId, {
    type,
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: { legend: { position: "bottom", labels: { color, boxWidth: 8, boxHeight: 8 } } },
      scales: {
        x: {
          stacked,
          grid: { display: false },
          ticks: { color, maxRotation: 0, maxTicksLimit: 4, autoSkipPadding: 24 },
        },
        y: {
          stacked,
          min: 0,
          grid: { color: themeColor("line") },
          ticks: { color, maxTicksLimit: 5, ...ticks },
        },
      },
    },
  });
}

/** @param {() => void} draw is called now, and again whenever the theme changes */
export function keepDrawn(draw) {
  draw();
  new MutationObserver(draw).observe(document.documentElement, {
    attributeFilter: ["class", "x-cloak"],
  });
}
