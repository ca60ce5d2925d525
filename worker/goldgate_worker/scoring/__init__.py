"""Scoring of an answer against its labels: normalization, bipartite matching, judges and counts."""

lazy from goldgate_worker.scoring.assessment import FindingAssessor, list_reusable_rulings
lazy from goldgate_worker.scoring.comment_terms import extract_template_terms
lazy from goldgate_worker.scoring.judges.assessment_prompt import AssessmentPrompt, Comment, parse_assessment_prompt
lazy from goldgate_worker.scoring.judges.base import Judge, JudgeContext, Judgment, TextPair
lazy from goldgate_worker.scoring.judges.cached import CachedJudge
lazy from goldgate_worker.scoring.judges.cached_assessor import CachedAssessor
lazy from goldgate_worker.scoring.judges.factory import (
    compute_scorer_sha,
    create_judge,
    create_llm_judge,
    get_assessing_judge,
)
lazy from goldgate_worker.scoring.judges.lexical import SIMILARITY_THRESHOLD, compute_similarities, judge_lexically
lazy from goldgate_worker.scoring.judges.prompt import build_judge_prompts, parse_judge_prompt
lazy from goldgate_worker.scoring.judges.prose import describes_defect, is_reassurance, strip_markup
lazy from goldgate_worker.scoring.judges.recorded import (
    MAX_PAIRS_BYTES,
    LabelledPair,
    RecordedJudge,
    parse_labelled_pairs,
)
lazy from goldgate_worker.scoring.judges.replies import choose_reply_key
lazy from goldgate_worker.scoring.judges.terms import extract_terms
lazy from goldgate_worker.scoring.misses import MissExplainer, explain_miss
lazy from goldgate_worker.scoring.normalization import (
    is_outside_diff,
    normalize_category,
    normalize_findings,
    ranges_overlap,
    resolve_category,
)
lazy from goldgate_worker.scoring.placement import compute_line_distance
lazy from goldgate_worker.scoring.score import Scoring
lazy from goldgate_worker.scoring.tally import list_false_positives, normalize_severity, tally_score, tally_trials

__all__ = [
    "MAX_PAIRS_BYTES",
    "SIMILARITY_THRESHOLD",
    "AssessmentPrompt",
    "CachedAssessor",
    "CachedJudge",
    "Comment",
    "FindingAssessor",
    "Judge",
    "JudgeContext",
    "Judgment",
    "LabelledPair",
    "MissExplainer",
    "RecordedJudge",
    "Scoring",
    "TextPair",
    "build_judge_prompts",
    "choose_reply_key",
    "compute_line_distance",
    "compute_scorer_sha",
    "compute_similarities",
    "create_judge",
    "create_llm_judge",
    "describes_defect",
    "explain_miss",
    "extract_template_terms",
    "extract_terms",
    "get_assessing_judge",
    "is_outside_diff",
    "is_reassurance",
    "judge_lexically",
    "list_false_positives",
    "list_reusable_rulings",
    "normalize_category",
    "normalize_findings",
    "normalize_severity",
    "parse_assessment_prompt",
    "parse_judge_prompt",
    "parse_labelled_pairs",
    "ranges_overlap",
    "resolve_category",
    "strip_markup",
    "tally_score",
    "tally_trials",
]
