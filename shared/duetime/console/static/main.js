// Starts the console, and turns clicks and keys into what the markup asks for.

import { follow, say, submit } from "./forms.js";
import { signIn } from "./server.js";
import { handle, reread, visit } from "./view.js";

const SEQUENCE_MS = 1500;
let sequenceEnds = 0;

const toggles = {
  zone() {
    if (localStorage.utc) localStorage.removeItem("utc");
    else localStorage.utc = "true";
    // A form names its own zone, and reading it again would lose what was typed.
    if (document.querySelector("form.editor")) say(`Other screens now show ${localStorage.utc ? "UTC" : "local time"}.`);
    else reread();
  },
  theme() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
    document.documentElement.dataset.theme = chosen === system ? "" : chosen;
    if (chosen === system) localStorage.removeItem("theme");
    else localStorage.theme = chosen;
  },
};

addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (!control) return;
  const { opens, closes, copies, toggles: toggle, skips, rereads } = control.dataset;
  if (skips !== undefined) document.querySelector("h1").focus();
  else if (opens !== undefined) (opens ? document.querySelector(opens) : control.nextElementSibling).showModal();
  else if (closes !== undefined) control.closest("dialog").close();
  else if (rereads !== undefined) reread();
  else if (toggle) toggles[toggle]();
  else if (copies) copy(control, document.querySelector(copies).textContent);
  else if (control.href && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    visit(control.href);
  }
});

async function copy(button, text) {
  button.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Select it to copy");
  setTimeout(() => (button.textContent = "Copy"), SEQUENCE_MS);
}

addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target);
});
addEventListener("input", (event) => event.target.closest("form.editor") && follow(event.target.form));
// A change to all that match would go by the filters as they were shown, and not as they are now typed.
addEventListener("input", ({ target }) => document.querySelector(target.form?.dataset.selects ?? null)?.classList.add("outdated"));
addEventListener("shown", () => document.querySelectorAll("form.editor").forEach(follow));
// A field in a closed section cannot show why it stops the form.
addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);

addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select, form.editor");
  if (isTyping && event.key === "Escape" && event.target.id === "find") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const keys = Date.now() < sequenceEnds ? `g ${event.key}` : event.key;
  sequenceEnds = keys === "g" ? Date.now() + SEQUENCE_MS : 0;
  if (keys === "j" || keys === "k") return step(keys === "j" ? 1 : -1);
  const control = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === keys);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.select();
  else control.click();
});

function step(by) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  const now = rows.indexOf(document.activeElement.closest("tr"));
  rows[Math.max(0, Math.min(rows.length - 1, now + by))]?.querySelector("a").focus();
}

const start = () => signIn().then(() => visit(location.href, { push: false }), handle);
addEventListener("popstate", () => (location.hash ? start() : visit(location.href, { push: false })));
history.scrollRestoration = "manual";
start();
