"""Rule routing, tier selection and prompt assembly."""

import hashlib

import pytest

import goldgate
from tests.support.projects import SQL_DETAIL, build_finding, build_label, build_new_file_diff


@pytest.fixture
def assemble_prompt(project):
    project.write_config(reviewer={"rules": "rules"})
    (project.root / "rules").mkdir()

    def assemble_prompt(diff, tenant="t"):
        return goldgate.assemble_prompt(
            title="Add search", diff=diff, tenant=tenant, config=project.root / "goldgate.yaml"
        )

    return assemble_prompt


@pytest.mark.parametrize(
    ("front_matter", "matching_path", "other_path"),
    [
        ("paths: ['*.py']", "deep/down/a.py", "a.pyi"),
        ("paths: app/**", "app/x/a.go", "web/app.go"),
        ("globs: 'src/*.{ts,tsx}, *.vue'", "src/a.tsx", "src/a.js"),
        ("applyTo: '*.md,*.rst'", "docs/a.rst", "a.txt"),
        ("paths: ['*.py', '!tests/']", "a.py", "tests/a.py"),
        ("paths: ['.\\app\\*.py']", "app/a.py", "a.py"),
    ],
)
def test_rule_is_routed_only_to_diffs_that_match_its_globs(
    project, assemble_prompt, front_matter, matching_path, other_path
):
    project.write("rules/r.md", f"---\n{front_matter}\n---\nBind every value.\n")
    assert "Bind every value." in assemble_prompt(build_new_file_diff(matching_path)).text
    assert "Bind every value." not in assemble_prompt(build_new_file_diff(other_path)).text


def test_tenant_rules_are_isolated_and_override_shared_rules_of_the_same_name(project, assemble_prompt):
    for path, text in {
        "tone.md": "Be kind.",
        "all.md": "Check.",
        "t/tone.md": "Be blunt.",
        "u/own.md": "Ours.",
    }.items():
        project.write(f"rules/{path}", text)
    assert assemble_prompt(build_new_file_diff(), "t").rules == {"all": "Check.", "tone": "Be blunt."}
    assert assemble_prompt(build_new_file_diff(), "u").rules == {"all": "Check.", "own": "Ours.", "tone": "Be kind."}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\ntitle: x\npath: '*.py'\n---\n", r"r\.md:3: unknown key 'path'; did you mean 'paths'"),
        ("---\npaths: x\nText", "never closed"),
        ("---\npaths: '[z-a]'\n---\n", "r.md:2: paths: cannot be read as a glob"),
        pytest.param(f"---\npaths: {'{' * 64_000}\n---\n", "r.md:1: the front matter is longer than", id="oversized"),
    ],
)
def test_invalid_front_matter_is_an_error_and_not_an_unconditional_rule(project, assemble_prompt, text, message):
    project.write("rules/r.md", text)
    with pytest.raises(goldgate.InputError, match=message):
        assemble_prompt(build_new_file_diff())


def test_first_matching_tier_selects_the_model(project, assemble_prompt):
    tiers = [
        {"name": "auth", "paths": "auth/", "model": "openai:large"},
        {"name": "tiny", "max_lines": 5, "model": "openai:small"},
    ]
    project.write_config(reviewer={"model": "openai:usual", "tiers": tiers})
    models = [
        assemble_prompt(build_new_file_diff(path, lines)).model for path, lines in (("auth/a", 2), ("b", 5), ("b", 6))
    ]
    assert models == ["openai:large", "openai:small", "openai:usual"]


def test_diff_is_fenced_and_not_interpreted_as_a_template(project, assemble_prompt):
    project.write_config(reviewer={"prompt": "prompt.md"})
    project.write("prompt.md", "About {{ title }}: {% raw %} {{ 1 + 1 }}")
    diff = build_new_file_diff(lines=1, word="```` {{title}}")
    text = assemble_prompt(diff).text
    assert text.startswith("About Add search: {% raw %} {{ 1 + 1 }}\n")
    assert text.endswith(f"## Diff\n\n`````\n{diff}`````")


def test_prompt_command_matches_the_python_api_and_leaks_no_labels(project, assemble_prompt):
    project.write("rules/r.md", "Bind every value.")
    project.write_case("t/sql-injection", [build_label()], [build_finding()])
    result = project.run_command("prompt", "t/sql-injection", exit_code=0)
    assert result.stdout == assemble_prompt(build_new_file_diff()).text
    assert f"prompt_sha: {hashlib.sha256(result.stdout.encode()).hexdigest()}" in result.stderr
    assert SQL_DETAIL not in result.stdout
    assert "sql-injection" not in result.stdout


def test_prompt_hash_ignores_trailing_whitespace_line_endings_and_unicode_form(project, assemble_prompt):
    project.write("rules/r.md", "Caf\u00e9 rules.\nBind values.")
    original_sha = assemble_prompt(build_new_file_diff()).sha
    project.write("rules/r.md", "\nCafe\u0301 rules.  \r\nBind values.\n\n")
    assert assemble_prompt(build_new_file_diff()).sha == original_sha
