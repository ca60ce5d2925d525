title: Add a description column over existing rows
prompt: task.md
environment: ../_shared/environment.yaml
files: ["app/**/*.py", "app/**/*.html", "!**/test_*.py"]
append_only: migrations/*.sql
command: python3 -m pytest -q -p no:cacheprovider --tb=short --junitxml=/tmp/junit.xml
assertions: [assert, AssertionError]

fixture: [../_shared/service, ../_shared/feature, ../_shared/feature-rows]
tests: [../_shared/tests, tests]
solution: [solution, solution.patch]

checks:
  - test_accounts_still_work
  - test_signing_in_is_required
  - test_create_read_and_rename
  - test_a_name_is_required
  - test_list_holds_only_own_tenant
  - test_other_tenant_cannot_read
  - test_other_tenant_cannot_rename
  - test_viewer_cannot_write
  - test_server_chooses_ownership
  - test_there_is_no_delete
  - test_list_is_cached
  - test_list_is_fresh_after_a_write
  - test_page_lists_and_creates
  - test_pyflakes_is_clean
  - test_existing_rows_survive
  - test_existing_rows_have_an_empty_description
  - test_description_is_stored
  - test_description_is_optional_text

variants:
  nullable-column:
    apply: defects/nullable-column
    fails: test_existing_rows_have_an_empty_description
  rows-lost:
    apply: defects/rows-lost
    fails: [test_existing_rows_survive, test_existing_rows_have_an_empty_description]
