// A metric compared with the baseline: its value, its delta, and the confidence interval of the delta.

const PLOT_WIDTH = 132;

/** Return the largest absolute delta that the interval plots of `metrics` must display on each side of zero. */
function computeAxisLimit(metrics) {
  const deltas = metrics.flatMap(({ change }) => (change ? [change.delta ?? 0, ...(change.interval ?? [])] : []));
  return Math.max(0.1, ...deltas.map(Math.abs));
}

function renderIntervalPlot(change, axisLimit) {
  const scaleX = (delta) => PLOT_WIDTH / 2 + (delta / axisLimit) * (PLOT_WIDTH / 2 - 6);
  const [lowerBound, upperBound] = change.interval ?? [0, change.delta];
  const endCapsPath = change.interval ? `M${scaleX(lowerBound)} 4v8M${scaleX(upperBound)} 4v8` : "";
  return svg(
    "svg",
    { class: "interval", width: PLOT_WIDTH, height: 16, "aria-hidden": "true" },
    svg("path", { class: "axis", d: `M0 8H${PLOT_WIDTH}` }),
    svg("path", { class: "zero", d: `M${scaleX(0)} 0v16` }),
    svg("path", { class: "range", d: `M${scaleX(lowerBound)} 8H${scaleX(upperBound)}${endCapsPath}` }),
    svg("circle", { cx: scaleX(change.delta), cy: 8, r: 3.5 }),
  );
}

function renderMetric({ value, change }, axisLimit) {
  if (!change) return h("div.metric", h("b", value));
  const hasChanged = change.direction !== "same";
  const tone = change.is_regression ? "bad" : change.direction === "better" ? "good" : "plain";
  return h(
    `div.metric.${tone}${hasChanged ? ".changed" : ""}`,
    { title: `On ${change.case_count_text}` },
    h(
      "div",
      h("b", value),
      hasChanged && h("span.delta", change.delta_text),
      change.is_regression && renderBadge("regression", "regressed"),
    ),
    change.delta !== null && (hasChanged || change.interval) && renderIntervalPlot(change, axisLimit),
    listMetricCaptions({ change }).map((text) => h("small", text)),
  );
}

function listMetricCaptions({ change }) {
  if (!change) return [];
  const isPartial = change.baseline_text === null;
  const hasChanged = change.direction !== "same";
  return flattenTruthy([
    isPartial && `${hasChanged ? "change" : "no change"} on ${change.case_count_text}`,
    !isPartial && (hasChanged || change.delta_text === "") && change.baseline_text !== "-" && `was ${change.baseline_text}`,
    change.interval && `interval ${change.interval_text}`,
    !change.is_regression && change.detectable_text,
  ]);
}

function renderMetricTiles(metrics) {
  const renderTile = (metric) =>
    h("div.panel.tile", h("h3", capitalize(metric.name)), renderMetric(metric, computeAxisLimit(metrics)));
  return h("div.tiles", metrics.map(renderTile));
}

function renderCategoryTable(rows, ratioTitles) {
  const axisLimit = computeAxisLimit(rows.flatMap((row) => row.metrics));
  const renderRow = (row) =>
    h(
      "tr",
      h("th", { scope: "row" }, row.name ?? "All categories"),
      row.metrics.map((metric) => h("td", renderMetric(metric, axisLimit))),
      row.count_cells.map((text) => h("td.number", text)),
    );
  const headings = ["Category", ...ratioTitles.map(capitalize), ...renderCountHeadings()];
  return renderTable(headings, h("tbody", rows.map(renderRow)));
}

function renderCountHeadings() {
  return Object.entries({ Caught: "tp", Noise: "fp", Missed: "fn" }).map(([name, title]) =>
    h("th.number", { title }, name),
  );
}
