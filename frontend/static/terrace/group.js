// Keeps the button and the words to type in step with the ticked plans. The server checks those words too.
const form = document.getElementById("approve-group");
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function update() {
  const ticked = form.querySelectorAll("[name=run]:checked").length;
  document.getElementById("ticked").textContent = counted(ticked, "plan");
  document.getElementById("approve").disabled = !ticked;
  const { confirm } = form.elements;
  if (!confirm) return;
  const phrase = `destroy in ${counted(ticked, "workspace")}`;
  document.getElementById("phrase").textContent = phrase;
  confirm.setCustomValidity(confirm.value.trim() === phrase ? "" : `These plans destroy resources. Type: ${phrase}`);
}

if (form) {
  form.addEventListener("input", update);
  // The browser may have restored the boxes, after the Back button.
  addEventListener("pageshow", update);
  update();
}
