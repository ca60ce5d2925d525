"""The hash that decides whether a baseline is scored again."""

from goldgate_worker.config import TenantSettings
from goldgate_worker.scoring import compute_scorer_sha


def hash_category_map(*names):
    return compute_scorer_sha(TenantSettings(scoring={"category_map": {name: name[:2] for name in names}}), "")


def test_the_order_of_category_map_matters_only_among_globs():
    assert hash_category_map("S1*", "S*") != hash_category_map("S*", "S1*")
    assert hash_category_map("S608", "B*") == hash_category_map("B*", "S608")
