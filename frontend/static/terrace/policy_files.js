// The files of a policy set: adds rows, fills them from disk, and selects the line of a compile error.
const ACCEPTED = /\.(rego|json|ya?ml)$|^policies\.hcl$/;
const list = document.getElementById("policy-files");
const form = list.closest("form");
const rows = () => [...list.querySelectorAll(".policy-file")];
const pathOf = (row) => row.querySelector("input:not([type=hidden])");
const textOf = (row) => row.querySelector("textarea");

// A preview describes the form as it was.
const dropPreview = () => form.querySelector("#review")?.remove();

function addRow() {
  const row = list.querySelector("template").content.firstElementChild.cloneNode(true);
  const id = `n${crypto.getRandomValues(new Uint32Array(1))[0]}`;
  row.querySelector("[type=hidden]").value = id;
  for (const input of [pathOf(row), textOf(row)]) input.name = input.name.replace("[]", `[${id}]`);
  document.getElementById("add-file").before(row);
  return row;
}

// Null if it is no file of a set, or no text.
async function read(file, path) {
  if (!ACCEPTED.test(path) || /(^|\/)\./.test(path)) return null;
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    return null;
  }
}

async function upload(files) {
  const skipped = [];
  for (const file of files) {
    // Without the chosen folder's own name.
    const path = file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name;
    const text = await read(file, path);
    if (text === null) {
      skipped.push(path);
      continue;
    }
    const row = rows().find((each) => pathOf(each).value.trim() === path) ?? addRow();
    pathOf(row).value = path;
    textOf(row).value = text;
  }
  const count = files.length - skipped.length;
  // A new set starts with an empty main.rego, which would not compile.
  if (count) rows().find((row) => pathOf(row).value === "main.rego" && !textOf(row).value)?.remove();
  const names = `${skipped.slice(0, 5).join(", ")}${skipped.length > 5 ? ` and ${skipped.length - 5} more` : ""}`;
  const rest = skipped.length ? ` Left out, as hidden, of another kind or not UTF-8: ${names}.` : "";
  document.getElementById("uploaded").textContent = `Read ${count} file${count === 1 ? "" : "s"}.${rest}`;
  dropPreview();
}

function choose(isFolder) {
  const picker = Object.assign(document.createElement("input"), { type: "file", multiple: true, webkitdirectory: isFolder });
  picker.addEventListener("change", () => upload([...picker.files]));
  picker.click();
}

function selectFaultyLine() {
  const { field, cause } = form.querySelector("[data-field$='.value']")?.dataset ?? {};
  const [box, number] = [form.elements[field], Number(cause?.match(/, line (\d+)/)?.[1])];
  if (!box || !number) return;
  const lines = box.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  box.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  box.scrollTop = (box.scrollHeight * (number - 1)) / lines.length - box.clientHeight / 2;
}

form.addEventListener("input", dropPreview);
form.addEventListener("click", ({ target }) => {
  if (target.dataset.upload) choose(target.dataset.upload === "folder");
  else if (target.id === "add-file") pathOf(addRow()).focus();
  else if (target.matches("[data-drop]")) dropPreview();
});
form.addEventListener("htmx:afterSettle", selectFaultyLine);
selectFaultyLine();
// The admin's form comes back as a whole page.
form.querySelector("#review")?.scrollIntoView({ block: "nearest" });
