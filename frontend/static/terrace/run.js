// Keeps the run page current: waits for a change, then fetches the new state and the new part of the log.
const SHOWN_BYTES = 2 * 1024 * 1024;
const log = document.getElementById("log");
const connection = document.getElementById("connection");
const state = () => document.getElementById("run-state").dataset;
const decoder = new TextDecoder();
let offset = Math.max(Number(log.dataset.size) - SHOWN_BYTES, 0);

class SignedOut extends Error {}

async function get(path, options) {
  const response = await fetch(path, options);
  if (response.redirected || [401, 404].includes(response.status)) throw new SignedOut();
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function extendLog() {
  const bytes = await (await get(`log/?offset=${offset}`)).arrayBuffer();
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  offset += bytes.byteLength;
  if (bytes.byteLength) log.append(decoder.decode(bytes, { stream: true }));
  if (following) log.scrollTop = log.scrollHeight;
}

async function refreshState() {
  const html = await (await get(location.search || "./", { headers: { "HX-Request": "true" } })).text();
  htmx.swap("#run-state", html, { swapStyle: "outerHTML" });
}

// A browser has few connections to a host, so a hidden tab takes no new one.
async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function follow() {
  await extendLog();
  connection.hidden = true;
  while (!("final" in state())) {
    await visible();
    const latest = await (await get(`wait?revision=${state().revision}&logSize=${offset}`)).json();
    if (latest.revision !== Number(state().revision)) await refreshState();
    await extendLog();
  }
}

if (offset) log.append("[The raw log has the earlier part.]\n");
for (;;) {
  try {
    await follow();
    break;
  } catch (error) {
    connection.hidden = false;
    if (error instanceof SignedOut) {
      connection.textContent = "This page no longer updates. Reload it.";
      break;
    }
    connection.textContent = "The server does not answer, so this page may be out of date. Trying again.";
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
