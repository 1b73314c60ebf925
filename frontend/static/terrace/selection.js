// Counts the ticked workspaces, and ticks a whole page. Without this script the form works all the same.
const boxes = () => [...document.querySelectorAll("[form=selection][name=workspace]")];

function show() {
  const form = document.getElementById("selection");
  if (!form) return;
  const ticked = boxes().filter((box) => box.checked);
  const page = form.querySelector("[data-select-page]");
  page.hidden = false;
  page.control.checked = ticked.length > 0 && ticked.length === boxes().length;
  page.control.indeterminate = ticked.length > 0 && !page.control.checked;
  form.querySelector("[data-selected]").textContent = new Set(ticked.map((box) => box.value)).size;
  document.getElementById("act-on-selected").disabled = !ticked.length;
}

document.addEventListener("change", ({ target }) => {
  if (target.closest("[data-select-page]")) for (const box of boxes()) box.checked = target.checked;
  show();
});
document.addEventListener("htmx:afterSettle", show);
addEventListener("pageshow", show);
show();
