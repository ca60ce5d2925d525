// The cards displayed inside a diff: one for each label with its outcome, and one for each unmatched finding.
// A card is an object `{file, lines, status, hasLabelWindow, element}`.

function renderLocation({ file, lines, outside_diff }) {
  const lineSuffix = lines && (lines[0] === lines[1] ? `:${lines[0]}` : `:${lines[0]}-${lines[1]}`);
  return [
    file ? h("code.muted", file, lineSuffix) : h("span.muted", "no location"),
    outside_diff && renderBadge("outside diff"),
  ];
}

const renderAttributeChips = (annotation) => [
  renderChip(annotation.category),
  renderChip(annotation.severity),
  renderChip(annotation.rule && `rule ${annotation.rule}`),
  renderChip(annotation.must_catch && "must catch"),
];
const renderCardRow = (title, ...children) => h("div.card-row", h("span.card-row-title", title), h("div", children));

function renderComment(finding) {
  const patch = finding.patch && h("details", h("summary", "Suggested patch"), h("pre", finding.patch));
  return [renderRichText(finding.detail), patch];
}

/** Build the card of a label. `baselineFinding` is the baseline's match, if this trial lost or misdescribed it. */
function buildLabelCard(label, change, outcome, finding, baselineFinding) {
  const state = !outcome ? "not scored" : outcome.caught_by ? "caught" : "missed";
  const hasDetailMismatch = outcome?.caught_by && !outcome.is_detail_match && change !== "misdescribed";
  const element = h(
    `article.finding.focus-target.${getTone(change || state)}`,
    { tabindex: -1 },
    h(
      "div.badges",
      change && renderBadge(change),
      renderBadge(state),
      hasDetailMismatch && renderBadge("misdescribed", "describes another issue"),
      renderLocation(label),
      renderAttributeChips(label),
    ),
    renderCardRow("Expected", renderRichText(label.detail)),
    finding &&
      renderCardRow(
        "Reviewer",
        renderComment(finding),
        h("div.badges", renderLocation(finding), renderChip(finding.rule && `rule ${finding.rule}`)),
      ),
    outcome?.reason && renderCardRow("Why", h(outcome.is_detail_match ? "p" : "p.reason", capitalize(outcome.reason))),
    baselineFinding && renderCardRow("Baseline", h("div.muted", renderComment(baselineFinding))),
    label.catch_summary && renderCardRow("Trials", h("p", label.catch_summary)),
  );
  const { file, lines } = label.lines || !finding ? label : finding;
  return { file, lines, status: change || state, hasLabelWindow: Boolean(label.lines), element };
}

function renderPromoteCommand(command) {
  const advice = renderNote("Add --acceptable to count it as neither caught nor noise.");
  return h("details", h("summary", "A fair comment? Make it golden"), h("pre.command", command), advice);
}

function buildFindingCard(finding, promoteCommand) {
  const isPromotable = finding.candidate_number && !finding.known_false_positive;
  const element = h(
    `article.finding.focus-target.${getTone(finding.state)}`,
    { tabindex: -1 },
    h(
      "div.badges",
      renderBadge(finding.state),
      finding.known_false_positive && renderBadge("known false positive"),
      renderLocation(finding),
      renderAttributeChips(finding),
    ),
    renderCardRow(
      "Reviewer",
      renderComment(finding),
      isPromotable && renderPromoteCommand(`${promoteCommand} ${finding.candidate_number}`),
    ),
    finding.known_false_positive && renderCardRow("Repeats", renderRichText(finding.known_false_positive)),
    finding.ruling &&
      renderCardRow("Ruling", h("p", capitalize(finding.ruling), finding.ruling_reason && `: ${finding.ruling_reason}`)),
  );
  return { file: finding.file, lines: finding.lines, status: finding.state, hasLabelWindow: false, element };
}

const getMatchingFinding = (trial, labelIndex) => trial.findings[trial.outcomes?.[labelIndex].caught_by - 1];

function buildTrialCards(caseView, trial, isBaselineTrial) {
  const labelCards = caseView.labels.map((label, index) => {
    const change = !isBaselineTrial && label.change;
    const baselineFinding =
      NEGATIVE_CHANGES.includes(change) &&
      caseView.baseline_trials.map((baselineTrial) => getMatchingFinding(baselineTrial, index)).find(Boolean);
    return buildLabelCard(label, change, trial.outcomes?.[index], getMatchingFinding(trial, index), baselineFinding);
  });
  const matchedNumbers = new Set(trial.outcomes?.map((outcome) => outcome.caught_by));
  const unmatchedFindings = trial.findings.filter((finding) => !matchedNumbers.has(finding.number));
  return [...labelCards, ...unmatchedFindings.map((finding) => buildFindingCard(finding, caseView.promote_command))];
}
