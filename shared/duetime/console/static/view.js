// Shows a view, and keeps its live parts fresh while the tab can be seen.

import { Locked, read } from "./server.js";

const app = document.getElementById("app");
const TICK_MS = 250;
const FOCUSABLE = "a, button, select, input[id], pre[id]";
const parts = new WeakMap(); // Each live part has its last markup, and when it is next read.
let visits = 0;

export async function visit(address, { push = true, stay = false } = {}) {
  const visit = ++visits;
  document.body.classList.add("loading");
  try {
    const page = await read(address);
    if (visit !== visits) return;
    if (push) history.replaceState({ scrollY }, "");
    if (page.address !== location.href) history[push ? "pushState" : "replaceState"](null, "", page.address);
    const focused = stay && nameOf(document.activeElement);
    const isFirst = !app.firstChild;
    show(page.content);
    if (!stay) scrollTo(0, push ? 0 : (history.state?.scrollY ?? 0));
    if (!(focused && refocus(app, focused)) && !isFirst) app.querySelector("h1").focus({ preventScroll: true });
  } catch (error) {
    handle(error);
  } finally {
    if (visit === visits) document.body.classList.remove("loading");
  }
}

export const reread = () => visit(location.href, { push: false, stay: true });

export function handle(error) {
  if (error instanceof Locked) show(document.getElementById("locked").content.cloneNode(true));
  else if (document.getElementById("offline").hidden) throw error;
}

function show(content) {
  app.replaceChildren(content);
  document.title = [app.querySelector("h1").textContent, app.querySelector("[data-stack]")?.dataset.stack, "duetime"]
    .filter(Boolean)
    .join(" · ");
  for (const part of app.querySelectorAll("[data-every]")) note(part, part.innerHTML);
  app.dispatchEvent(new Event("shown", { bubbles: true }));
  tick();
}

function note(part, markup) {
  const wait = part.ariaBusy ? 0 : Number(part.dataset.every) * 1000 || Infinity;
  parts.set(part, { markup, due: Date.now() + wait });
}

async function refresh(part) {
  let { markup } = parts.get(part);
  parts.set(part, { markup, due: Infinity });
  try {
    const { content } = await read(part.dataset.source ?? location.href);
    if (content.querySelector("[data-of-every-part]") && part.isConnected && !isInUse(part)) return show(content);
    const fresh = content.getElementById(part.id) ?? content.querySelector("main");
    if (fresh.innerHTML !== markup && !isInUse(part)) {
      const focused = part.contains(document.activeElement) && nameOf(document.activeElement);
      markup = fresh.innerHTML;
      part.dataset.every = fresh.dataset.every ?? part.dataset.every;
      part.replaceChildren(...fresh.childNodes);
      if (focused) refocus(part, focused);
      showDistances();
    }
  } catch (error) {
    handle(error);
  } finally {
    part.ariaBusy = null;
    note(part, markup);
  }
}

// Replacing it now would close a dialog, drop a selection, or swallow a click.
function isInUse(part) {
  const selection = getSelection();
  return part.querySelector("dialog[open], :active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

const nameOf = (element) => element?.matches(FOCUSABLE) && (element.id || element.href || element.textContent);

function refocus(within, name) {
  const same = [...within.querySelectorAll(FOCUSABLE)].find((element) => nameOf(element) === name);
  same?.focus({ preventScroll: true });
  return same;
}

function showDistances() {
  for (const element of app.querySelectorAll("[data-distance]")) {
    const seconds = Math.round((Date.parse(element.dataset.distance) - Date.now()) / 1000);
    const length = Math.abs(seconds);
    const [size, unit] = length < 100 ? [1, "s"] : length < 6000 ? [60, "min"] : length < 172800 ? [3600, "h"] : [86400, "days"];
    const amount = `${Math.round(length / size)} ${unit}`;
    const text = seconds > 0 ? `in ${amount}` : seconds < 0 ? `${amount} ago` : "now";
    if (element.textContent !== text) element.textContent = text;
  }
}

function tick() {
  for (const part of app.querySelectorAll("[data-every]")) {
    if (parts.get(part)?.due <= Date.now() && (!document.hidden || part.ariaBusy)) refresh(part);
  }
  if (!document.hidden) showDistances();
}

setInterval(tick, TICK_MS);
