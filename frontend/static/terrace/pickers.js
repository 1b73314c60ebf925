// Offers what exists under a box, and keeps an ordered picker's list. All of it is buttons, so the keyboard works.
const MOST_OFFERED = 8;
const boxOf = (picker) => picker.querySelector(":scope > textarea") ?? picker.querySelector(":scope > input");
const chosenIn = (picker) => [...picker.querySelectorAll("li input")].map((input) => input.value);

function showOffers(picker) {
  const place = picker.querySelector(".offered");
  if (!place) return;
  const typed = boxOf(picker).value.trim();
  const taken = picker.matches(".picker") ? chosenIn(picker) : [typed];
  const all = [...(document.getElementById(`offers-${picker.dataset.offer}`)?.options ?? [])].map(({ value }) => value);
  // A single box that holds a whole name offers the others.
  const search = !picker.matches(".picker") && all.includes(typed) ? "" : typed.toLowerCase();
  const names = all.filter((name) => name.toLowerCase().includes(search) && !taken.includes(name));
  const button = (name) =>
    Object.assign(document.createElement("button"), { type: "button", className: "compact", textContent: name });
  place.replaceChildren(...names.slice(0, MOST_OFFERED).map(button));
  if (names.length > MOST_OFFERED) place.append(`and ${names.length - MOST_OFFERED} more: type to narrow`);
}

function changed(picker, news) {
  picker.querySelector("[role=status]")?.replaceChildren(news);
  boxOf(picker).dispatchEvent(new Event("input", { bubbles: true }));
}

function choose(picker, name) {
  const list = picker.querySelector("ol");
  if (list && !chosenIn(picker).includes(name)) {
    const item = picker.querySelector("template").content.firstElementChild.cloneNode(true);
    item.querySelector("input").value = item.querySelector("code").textContent = name;
    for (const button of item.querySelectorAll("button")) button.ariaLabel += name;
    list.append(item);
  }
  boxOf(picker).value = list ? "" : name;
  boxOf(picker).focus();
  changed(picker, `Added ${name}`);
}

function rearrange(picker, button) {
  const item = button.closest("li");
  const name = item.querySelector("input").value;
  // The neighbour moves, so that the button keeps the focus.
  if (button.dataset.pick === "up" && item.previousElementSibling) item.after(item.previousElementSibling);
  if (button.dataset.pick === "down" && item.nextElementSibling) item.before(item.nextElementSibling);
  if (button.dataset.pick === "remove") {
    item.remove();
    boxOf(picker).focus();
  }
  changed(picker, item.isConnected ? `${name} is number ${chosenIn(picker).indexOf(name) + 1}` : `Removed ${name}`);
}

document.addEventListener("click", ({ target }) => {
  const picker = target.closest("[data-offer]");
  if (target.matches(".offered button")) choose(picker, target.textContent);
  else if (target.matches("[data-pick]")) rearrange(picker, target);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches(".picker > input")) return;
  event.preventDefault();
  const name = event.target.value.trim();
  if (name) choose(event.target.parentElement, name);
});

document.addEventListener("input", ({ target }) => target.matches("[data-offer] > :is(input, textarea)") && showOffers(target.parentElement));

const showAllOffers = () => document.querySelectorAll("[data-offer]").forEach(showOffers);
document.addEventListener("htmx:load", showAllOffers);
showAllOffers();
