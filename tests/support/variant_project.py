"""A project whose scripted reviewer finds a share of the labels that depends on the model and the prompt."""

import re
from collections import Counter

from tests.support.projects import build_finding, build_label
from tests.support.provider import Turn

PRICE = {"input": 0, "output": 1_000}
"""With 10 output tokens, a review costs one cent."""


class VariantProject:
    """Cases are titled `case-INDEX`. `finds_label(model, prompt, index)` decides each review, or returns a Turn."""

    def __init__(self, project, provider):
        self.project, self.provider = project, provider
        self.finds_label = lambda model, prompt, index: True
        provider.respond = self._respond
        self.write_config()

    def write_config(self, models=("a", "b", "c"), reviewer=None, **sections):
        self.config_file = self.project.write_config(
            reviewer=self.provider.build_endpoint("openai:a", max_reply_tokens=16) | (reviewer or {}),
            **{"prices": dict.fromkeys(models, PRICE)} | sections,
        )

    def write_cases(self, indices, tenant="shop", **fields):
        for index in indices:
            self.project.write_case(f"{tenant}/case-{index}", [build_label()], title=f"case-{index}", **fields)

    def count_calls(self):
        """Return the number of requests by model and case index."""
        return Counter((request.model, parse_case_index(request)) for request in self.provider.received)

    def _respond(self, request):
        outcome = self.finds_label(request.model, request.prompt, parse_case_index(request))
        if isinstance(outcome, Turn):
            return outcome
        return Turn(findings=[build_finding()] if outcome else [], output_tokens=10)


def parse_case_index(request):
    return int(re.search(r"case-(\d+)", request.prompt)[1])
