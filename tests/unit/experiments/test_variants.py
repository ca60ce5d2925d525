"""The grid of variants, and the variants file."""

import pytest

from goldgate.experiments.tournament.variants import build_variants
from goldgate_worker.config import ReviewerSettings
from goldgate_worker.util import InputError


def load_text(tmp_path, text):
    (file := tmp_path / "variants.yaml").write_text(text, encoding="utf-8")
    return build_variants((), (), file)


def test_a_grid_crosses_the_distinct_models_and_prompts():
    variants = build_variants(["a", "b", "a"], ["x.md", "y.md"], None)
    assert [variant.name for variant in variants] == ["a + x.md", "a + y.md", "b + x.md", "b + y.md"]
    assert [variant.name for variant in build_variants([], ["x.md"], None)] == ["configured", "x.md"]


@pytest.mark.parametrize(
    "text",
    [
        "variants:\n  no:\n  1.10: {model: 'openai:b', params: {temperature: 0.5}}\n",
        "variants:\n- name: no\n- {name: 1.10, model: 'openai:b', params: {temperature: 0.5}}\n",
    ],
)
def test_a_file_has_a_mapping_or_a_list_whose_settings_are_merged(tmp_path, text):
    unchanged, changed = load_text(tmp_path, text)
    assert (unchanged.name, changed.name) == ("no", "1.10")
    assert not unchanged.overrides
    configured = ReviewerSettings(model="openai:a", params={"seed": 1}, tiers=[{"name": "big", "model": "openai:c"}])
    settings = changed.overrides.override_settings(configured)
    assert (settings.model, settings.tiers[0].model) == ("openai:b", None)
    assert settings.params == {"seed": 1, "temperature": 0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "variants: is required"),
        ("variants: {}", "yaml:1: variants: must not be empty"),
        ("variants:\n  a:\n  b:\n    modle: x", "yaml:4: unknown key 'variants.b.modle'; did you mean 'model'"),
        ("variants:\n- name: a\n- modle: x", r"yaml:3: unknown key 'variants\[1\].modle'; did you mean 'model'"),
        ("variants:\n- name: a\n- name: a", "yaml:3: the variant name 'a' is given twice"),
        ("variants:\n  a: {prompt: x, prompt_text: y}", "yaml:2: the variant 'a' has both"),
        ("variants:\n  a: openai:b", "yaml:2: variants.a: should be a mapping"),
        ("variants:\n  a:\n    model:\xa0openai:b", "yaml:2: variants.a: should be a mapping.*no-break space"),
        ("variants:\n  a:\n    prompt_text:", "yaml:3: variants.a.prompt_text: has no value"),
        pytest.param(
            "variants:\n" + "- modle: x\n" * 65, "yaml: an experiment is limited", id="counted-before-validation"
        ),
        pytest.param(
            f"a: &a {'x' * 500_000}\nb: [{'*a,' * 65}]", "yaml:2: expands to more than the limit", id="aliased-text"
        ),
        ("variants:\n  a:", "needs a second variant"),
        ("variants:\n" + "".join(f"  v{index}:\n" for index in range(65)), "limited to 64 variants, got 65"),
    ],
)
def test_an_invalid_file_is_rejected_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)
