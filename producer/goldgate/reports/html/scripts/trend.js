// The chart of recall and precision over stored runs.

const CHART_LAYOUT = { width: 520, height: 190, left: 40, right: 108, top: 12, bottom: 44 };
const LEGEND_TEXTS = new Map([
  ["pass (unclear)", "unclear: a drop was not ruled out"],
  ["incomplete", "incomplete: some cases had no result"],
  ["baseline", "baseline recorded"],
]);

function renderTrendChart(points) {
  const { width, height, left, right, top, bottom } = CHART_LAYOUT;
  const values = points.flatMap((point) => [point.recall[0], point.precision[0]]).filter((value) => value !== null);
  const axisMin = Math.max(0, Math.floor(Math.min(1, ...values) * 5 - 0.25) / 5);
  const scaleX = (index) => left + 10 + (index * (width - left - right - 10)) / (points.length - 1);
  const scaleY = (value) => top + ((1 - value) / (1 - axisMin)) * (height - top - bottom);
  const gridLines = [axisMin, (1 + axisMin) / 2, 1].map((value) => [
    svg("path", { class: "axis", d: `M${left} ${scaleY(value)}H${width - right}` }),
    svg("text", { x: left - 6, y: scaleY(value) + 4, "text-anchor": "end" }, `${Math.round(value * 100)}%`),
  ]);
  const verdictSymbols = points.map((point, index) =>
    svg(
      "text",
      { class: `symbol ${getTone(point.verdict)}`, x: scaleX(index), y: height - bottom + 19, "text-anchor": "middle" },
      getSymbol(point.verdict),
      svg("title", {}, `${point.verdict}, ${formatTimestamp(point.created_at)}`),
    ),
  );
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Recall and precision by run" },
    gridLines,
    renderTrendSeries(points, "precision", "recall", scaleX, scaleY),
    renderTrendSeries(points, "recall", "precision", scaleX, scaleY),
    verdictSymbols,
    svg("text", { x: left, y: height - 4 }, formatTimestamp(points[0].created_at)),
    svg("text", { x: width - right + 8, y: height - 4, "text-anchor": "end" }, "this run"),
  );
}

function renderTrendSeries(points, metric, otherMetric, scaleX, scaleY) {
  const samples = points
    .map((point, index) => ({ x: scaleX(index), value: point[metric][0], verdict: point.verdict }))
    .filter(({ value }) => value !== null);
  // An incomplete run covers only some of the cases, so it is not a point of the line.
  const lineSamples = samples.filter(({ verdict }) => verdict !== "incomplete");
  const [latestValue, latestText] = points.at(-1)[metric];
  // Offset the labels of the two series in opposite directions if they would overlap.
  const labelGap =
    scaleY(latestValue) - scaleY(points.at(-1)[otherMetric][0] ?? -1) || (metric === "recall" ? -0.1 : 0.1);
  const labelOffset = (Math.sign(labelGap) * Math.max(0, 14 - Math.abs(labelGap))) / 2;
  const labelPosition = { x: scaleX(points.length - 1) + 9, y: scaleY(latestValue) + labelOffset + 4 };
  return svg(
    "g",
    { class: metric },
    svg("polyline", { points: lineSamples.map(({ x, value }) => `${x},${scaleY(value)}`).join(" ") }),
    samples.map(({ x, value, verdict }) =>
      svg("circle", { class: verdict === "incomplete" && "partial", cx: x, cy: scaleY(value), r: 3 }),
    ),
    latestValue !== null && svg("text", labelPosition, `${metric} ${latestText}`),
  );
}

function renderTrendSection(points) {
  if (points.length < 2) {
    return renderSection("Trend", renderNote("No earlier run with the same mode and tenants is stored."));
  }
  const renderRow = (point) => {
    const cells = [renderBadge(point.verdict), point.recall[1], point.precision[1], point.case_count_text];
    return h(
      "tr",
      h("td", { title: point.run_id }, formatTimestamp(point.created_at)),
      cells.map((cell) => h("td", cell)),
    );
  };
  const table = renderTable(
    ["Run", "Verdict", "Recall", "Precision", "On"],
    h("tbody", points.map(renderRow).reverse()),
  );
  const collapsedTable = h("details", h("summary", `The ${points.length} runs as a table`), table);
  const verdicts = sortStatuses(points.map((point) => point.verdict));
  const legend = h("div.badges.legend", verdicts.map((verdict) => renderBadge(verdict, LEGEND_TEXTS.get(verdict))));
  return renderSection("Trend", h("div.panel.trend", renderTrendChart(points), legend, collapsedTable));
}
