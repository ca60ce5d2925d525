// Definitions of the page's statistical terms, displayed below the parts that use them.

/** Each term, the pattern of its uses, and its definition. */
const GLOSSARY = [
  [
    "Interval",
    /\binterval [-+]/,
    "The 95% confidence interval of the change since the baseline, in percentage points for a ratio. " +
      "If it includes zero, chance can explain the change.",
  ],
  [
    "Detectable drop",
    /\bdetectable (drop|rise)|could have seen/,
    "The smallest real drop, or rise where lower is better, that would fail this run about four times in five. " +
      "A pass says little about a smaller one.",
  ],
  [
    "Detail",
    /^detail$|\bdetail (fell|rose|stayed)/i,
    "Of the expected findings that had a comment in the right place, the share whose comment describes the right issue.",
  ],
  [
    "Category agreement",
    /^category agreement$/i,
    "Of the caught findings, the share whose comment has the label's category. It is never gated.",
  ],
  [
    "Compared cases",
    /\bcompared cases?\b/,
    "Recall and precision cover every scored case. A change covers only the cases that the baseline has too, " +
      "and counts a case whose answer came from the baseline's cache as unchanged.",
  ],
];

/** Render the definitions of the terms that `texts` use, except those of `definedTexts`. Both lists may be nested. */
function renderGlossary(texts, definedTexts = []) {
  const isUsedIn = (items, pattern) => flattenTruthy(items).some((text) => pattern.test(text));
  const entries = GLOSSARY.filter(([, pattern]) => isUsedIn(texts, pattern) && !isUsedIn(definedTexts, pattern));
  return entries.length > 0 && h("div.glossary", renderProperties(entries.map(([term, , text]) => [term, text])));
}

function renderVerdictExplanation(verdict) {
  return Object.hasOwn(run.verdict_explanations, verdict) && renderNote(run.verdict_explanations[verdict]);
}
