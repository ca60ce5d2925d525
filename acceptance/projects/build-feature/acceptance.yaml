title: Build the Projects feature
prompt: task.md
environment: ../_shared/environment.yaml
files: ["app/**/*.py", "app/**/*.html", "!**/test_*.py"]
append_only: migrations/*.sql
command: python3 -m pytest -q -p no:cacheprovider --tb=short --junitxml=/tmp/junit.xml
assertions: [assert, AssertionError]

fixture: ../_shared/service
tests: ../_shared/tests
solution: ../_shared/feature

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

variants:
  missing-tenant-predicate:
    apply: ../_shared/missing-tenant-predicate.patch
    fails: [test_other_tenant_cannot_read, test_other_tenant_cannot_rename]
  no-role-check:
    apply: defects/no-role-check.patch
    fails: test_viewer_cannot_write
  client-chooses-owner:
    apply: defects/client-chooses-owner.patch
    fails: test_server_chooses_ownership
  extra-delete:
    apply: defects/extra-delete.patch
    fails: test_there_is_no_delete
  stale-cache:
    apply: defects/stale-cache.patch
    fails: test_list_is_fresh_after_a_write
  missing-migration:
    remove: migrations/0002_projects.sql
    fails:
      - test_create_read_and_rename
      - test_list_holds_only_own_tenant
      - test_other_tenant_cannot_read
      - test_other_tenant_cannot_rename
      - test_viewer_cannot_write
      - test_server_chooses_ownership
      - test_there_is_no_delete
      - test_list_is_cached
      - test_list_is_fresh_after_a_write
      - test_page_lists_and_creates
  names-as-markup:
    apply: defects/names-as-markup.patch
    fails: test_page_lists_and_creates
  undefined-name:
    apply: defects/undefined-name.patch
    fails: test_pyflakes_is_clean
