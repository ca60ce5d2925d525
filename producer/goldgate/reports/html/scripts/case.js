// The case view: one trial of this run or of the baseline, displayed in the diff, with its tool calls and usage.

const MIN_DIFF_LINES_FOR_JUMP_LINKS = 40;
const MAX_JUMP_LINKS = 10;

function renderTrialLinks(title, side, trials, selectedTrial) {
  const renderLink = (trial) => {
    const caughtCount = trial.outcomes?.filter((outcome) => outcome.caught_by).length;
    const noiseCount = trial.findings.filter((finding) => finding.state.endsWith("noise")).length;
    const resultText = trial.error
      ? "no result"
      : trial.unusable
        ? "unusable"
        : `${caughtCount}/${trial.outcomes.length} caught, ${noiseCount} noise`;
    const href = buildUrl({ ...getCurrentRoute(), side, trial: trial.number });
    return h(
      "a",
      { href, "aria-current": trial === selectedTrial && "true", "data-side": side || "run" },
      `Trial ${trial.number} `,
      h("small", resultText),
    );
  };
  const links = trials.toSorted((left, right) => left.number - right.number).map(renderLink);
  return links.length > 0 && h("nav.trials", { "aria-label": title }, h("b", title), h("div.button-group", links));
}

function renderToolCall(call) {
  const failureBadge = call.has_failed && renderBadge("failed");
  const summary = h("summary", h("b", call.name), " ", h("code.muted", call.arguments), failureBadge);
  return h("li", h("details", summary, h("pre", call.output || "(no output)")));
}

function renderPatchPanel(patch) {
  const renderCheckRow = ([name, outcome, message]) =>
    h("tr", h("td", renderBadge(outcome)), h("td", h("code", name)), h("td", message));
  return h(
    "div.panel.card",
    h("h3", patch.title, " ", renderBadge(patch.status)),
    renderProperties(patch.properties),
    renderTable(["Outcome", "Check", "Message"], h("tbody", patch.checks.map(renderCheckRow))),
    patch.text_sections.map(([title, text]) => h("details", h("summary", title), h("pre", text))),
  );
}

/** Renderers for a trial's data other than its findings. Each returns a panel, or a falsy value if it has no data. */
const TRIAL_PANEL_RENDERERS = [
  (trial) => trial.error && h("p.alert", renderBadge("errored"), trial.error),
  (trial) => trial.unusable && h("p.alert", renderBadge("unusable"), trial.unusable),
  (trial) => trial.patches.map(renderPatchPanel),
  (trial) =>
    trial.bad_replies.length > 0 &&
    renderCollapsiblePanel(
      "Replies that could not be read",
      trial.bad_replies.length,
      trial.bad_replies.map((reply) => h("pre", reply)),
    ),
  (trial) =>
    trial.tool_calls.length > 0 &&
    renderCollapsiblePanel(
      "Tool calls",
      trial.tool_calls.length,
      h("ol.tool-calls", trial.tool_calls.map(renderToolCall)),
    ),
  (trial) => trial.stderr && renderLogPanel("Standard error", trial.stderr, trial),
  (trial) =>
    trial.forge_calls.length > 0 && renderLogPanel("Calls to the fake forge", trial.forge_calls.join("\n"), trial),
];

/** Render a collapsible log. It starts expanded if the trial has no findings, since the log may give the cause. */
function renderLogPanel(title, log, trial) {
  return h("details.panel.collapsible", { open: !trial.findings.length }, h("summary", h("b", title)), h("pre", log));
}

function renderCollapsiblePanel(title, itemCount, content) {
  return h("details.panel.collapsible", h("summary", h("b", title), h("small", formatNumber(itemCount))), content);
}

/** Render buttons that move the focus to the cards of a long diff, changed findings first. */
function renderJumpLinks(caseView, cards) {
  const excerpts = caseView.files.flatMap((file) => file.excerpts);
  const lineCount = excerpts.reduce((sum, excerpt) => sum + excerpt.lines.length, 0);
  if (lineCount < MIN_DIFF_LINES_FOR_JUMP_LINKS || !cards.length) return null;
  const getSortIndex = (card) => [...BADGE_STYLES.keys(), card.status].indexOf(card.status);
  const renderButton = ({ element, status, file, lines }) => {
    const focusCard = () => {
      element.closest("details").open = true;
      element.focus();
    };
    return h(
      "button",
      { type: "button", click: focusCard },
      renderBadge(status),
      " ",
      h("code", file?.split("/").at(-1), lines && `:${lines[0]}`),
    );
  };
  const linkedCards = cards
    .toSorted((left, right) => getSortIndex(left) - getSortIndex(right))
    .slice(0, MAX_JUMP_LINKS);
  const buttons = h("div.button-group", linkedCards.map(renderButton));
  return h("nav.trials.jump-links", { "aria-label": "Findings" }, h("b", "Go to"), buttons);
}

/** Render the links to the list that the case was opened from, and to its neighbours in that list. */
function renderCasePagination(row, route) {
  const listRoute = getListRoute(route);
  const rows = filterRows(searchRows(listRoute), listRoute);
  const index = rows.indexOf(row);
  const renderLink = (targetRow, rel, text) => {
    const href = targetRow && buildUrl(buildCaseRoute(targetRow, listRoute));
    return href && h("a", { href, rel, title: `${targetRow.tenant}/${targetRow.name}` }, text);
  };
  const { tenant, q, show, tag, cause } = listRoute;
  const selectionText = flattenTruthy([tenant, q && `“${q}”`, show, cause, tag]).join(", ") || "all cases";
  const positionText = index >= 0 && `${formatNumber(index + 1)} of ${formatNumber(rows.length)}: `;
  return h(
    "div.button-group.pagination",
    renderLink(rows[index - 1], "prev", "← Previous case"),
    h("a", { href: buildUrl(listRoute), rel: "up", title: "Back to the list" }, positionText, selectionText),
    renderLink(rows[index + 1], "next", "Next case →"),
  );
}

/** Render a case of which the page has only the name, the title, the tags and the statuses. */
function renderIndexedCaseView(row, route) {
  const explanation = row.statuses.includes("not reviewed")
    ? "The verdict was clear before this case was reviewed."
    : "To stay small, this page leaves out the diff and the findings of this case. The stored run has them.";
  return [
    h("h1", { tabindex: -1 }, row.title || row.name),
    h("div.badges", renderCaseBadges(row), row.tags.map(renderChip)),
    h("div.toolbar", h("div.trial-groups", renderNote(explanation)), renderCasePagination(row, route)),
    renderNote(["To review it alone, run ", h("code", `goldgate run --case ${row.tenant}/${row.name}`), "."]),
  ];
}

function renderCaseView(row, route) {
  const caseView = readBlock(row.block_id);
  const isBaselineTrial = route.side === "baseline" && caseView.baseline_trials.length > 0;
  const trials = isBaselineTrial ? caseView.baseline_trials : caseView.trials;
  const trial = trials.find(({ number }) => String(number) === route.trial) ?? trials[0];
  const cards = buildTrialCards(caseView, trial, isBaselineTrial);
  const trialLinks = [
    renderTrialLinks("This run", "", caseView.trials, trial),
    renderTrialLinks("Baseline", "baseline", caseView.baseline_trials, trial),
  ];
  return [
    h(
      "div.heading",
      h(
        "div",
        h("h1", { tabindex: -1 }, caseView.title),
        h("div.badges", renderCaseBadges(row)),
        caseView.description && h("div.description", renderRichText(caseView.description)),
      ),
      h("div.panel.card", renderProperties([...caseView.properties, ...trial.properties])),
    ),
    h("div.toolbar", h("div.trial-groups", trialLinks), renderCasePagination(row, route)),
    renderJumpLinks(caseView, cards),
    h(
      "div.stack",
      TRIAL_PANEL_RENDERERS.map((renderPanel) => renderPanel(trial)),
      !cards.length &&
        trial.outcomes &&
        !trial.unusable &&
        renderNote("Nothing was expected, and the reviewer said nothing."),
      renderDiffPanels(caseView, cards),
    ),
    renderOmissionNote([...caseView.omissions, ...trial.omissions]),
    tenantsByName.has(row.tenant) && renderEditsSection(tenantsByName.get(row.tenant)),
  ];
}
