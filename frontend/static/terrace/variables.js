// Adds and removes the rows of the variables editor.
const rows = document.getElementById("variables");
const add = document.getElementById("add-variable");

add?.addEventListener("click", () => {
  rows.append(document.getElementById("variable-row").content.cloneNode(true));
  rows.lastElementChild.querySelector("input").focus();
});

rows?.addEventListener("click", (event) => {
  if (event.target.matches("[data-remove]")) {
    event.target.closest(".variable").remove();
    add.focus();
  }
});
