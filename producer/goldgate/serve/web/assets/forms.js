// Ignores the second click of a double click, and keeps a form's values across a sign-in that interrupts it.
const DRAFT_KEY = "goldgate-draft";

// The second click can land on the next page, where another button may be under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("submit", ({ target: form }) => {
  if (!form.elements.reason) return;
  const tenants = new FormData(form).getAll("tenant");
  sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ action: form.action, reason: form.reason.value, tenants }));
});

function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT_KEY));
  if (!draft) return;
  if (document.querySelector("input[name=token]")) {
    return sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ ...draft, isInterrupted: true }));
  }
  sessionStorage.removeItem(DRAFT_KEY);
  const form = [...document.forms].find(({ action }) => action === draft.action);
  if (!form || !draft.isInterrupted) return;
  form.reason.value = draft.reason;
  for (const checkbox of form.querySelectorAll("[name=tenant]")) checkbox.checked = draft.tenants.includes(checkbox.value);
  form.reason.focus();
}

restoreDraft();
