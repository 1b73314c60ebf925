// Asks for what a decision needs before the form is sent, so that nothing typed is lost. The server checks it too.
const VERBS = { approve: "approve", "override-denial": "apply" };
// The override's form can arrive after the page.
const decisionForm = (element) => element.closest("#decide, #override");

function lacking(form, button) {
  const { comment, confirm, reason } = form.elements;
  if (button?.id === "reject" && !comment.value.trim()) return [comment, "Give a reason for the rejection."];
  if (reason && !reason.value.trim()) return [reason, "Give a reason for the override."];
  if (VERBS[button?.id] && confirm && confirm.value.trim() !== confirm.dataset.name) {
    return [confirm, `This plan destroys resources. Type ${confirm.dataset.name} to ${VERBS[button.id]} it.`];
  }
  return [];
}

function forgive({ target }) {
  for (const field of decisionForm(target)?.elements ?? []) field.setCustomValidity("");
}

const page = document.getElementById("run-state");
page.addEventListener("input", forgive);
page.addEventListener("click", forgive);
page.addEventListener("submit", (event) => {
  const [field, message] = decisionForm(event.target) ? lacking(event.target, event.submitter) : [];
  if (!field) return;
  event.preventDefault();
  field.setCustomValidity(message);
  field.reportValidity();
});

document.getElementById("new-comment")?.addEventListener("commented", (event) => event.currentTarget.reset());
