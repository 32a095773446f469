// Forms are sent in the background, so one that is refused still holds what was typed.

import { Locked, post } from "./server.js";
import { reread, visit } from "./view.js";

const PREVIEW_DELAY_MS = 200;
const SAID_FOR_MS = 7000;
const UNANSWERED = "The console did not answer. The change may or may not have been made.";
const RESTARTED = "The console has restarted. Open the address that it printed in another tab, then send this again.";
let previews = 0;

function fieldsOf(form) {
  const fields = Object.fromEntries(new FormData(form));
  for (const box of form.querySelectorAll("[type=checkbox]:enabled")) fields[box.name] = box.checked ? "true" : "";
  return fields;
}

export async function submit(form) {
  const address = form.getAttribute("action");
  if (form.getAttribute("method") !== "post") {
    const given = Object.entries(fieldsOf(form)).filter(([, text]) => text);
    return visit(`${address}?${new URLSearchParams(given)}`, { stay: address === location.pathname });
  }
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const reply = await post(address, fieldsOf(form));
    if (reply.problem) return explain(form, reply.problem);
    await (reply.go ? visit(reply.go) : reread());
    if (reply.say) say(reply.say);
    if (reply.secret) reveal(reply.secret);
  } catch (error) {
    explain(form, error instanceof Locked ? RESTARTED : UNANSWERED);
  } finally {
    form.ariaBusy = null;
  }
}

function explain(form, problem) {
  const place = form.querySelector("[role=alert]");
  if (!place) return say(problem, "bad");
  place.textContent = problem;
  place.scrollIntoView({ block: "nearest" });
}

export function say(sentence, tone = "") {
  const line = Object.assign(document.createElement("p"), { textContent: sentence, className: tone });
  document.getElementById("said").replaceChildren(line);
  setTimeout(() => line.remove(), tone ? 2 * SAID_FOR_MS : SAID_FOR_MS);
}

function reveal(secret) {
  const dialog = document.getElementById("secret");
  const place = dialog.querySelector("pre");
  place.textContent = secret;
  dialog.addEventListener("close", () => place.replaceChildren(), { once: true });
  dialog.showModal();
}

// A part that is for another kind of schedule is disabled, so that its text is kept but not sent.
export function follow(form) {
  const chosen = form.querySelector("[name=when]:checked")?.value;
  for (const part of form.querySelectorAll("[data-when]")) {
    part.disabled = part.hidden = !part.dataset.when.split(" ").includes(chosen);
  }
  const place = form.querySelector("[data-preview]");
  if (!place) return;
  const preview = ++previews;
  setTimeout(async () => {
    if (preview !== previews || !form.isConnected) return;
    const reply = await post(place.dataset.preview, fieldsOf(form)).catch(() => ({ problem: "The console did not answer." }));
    if (preview !== previews) return;
    if (reply.problem) place.textContent = reply.problem;
    else place.innerHTML = reply.markup;
  }, PREVIEW_DELAY_MS);
}
