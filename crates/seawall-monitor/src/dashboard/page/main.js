// Asks for the view once a second, and answers the keyboard.

import { Card } from "./card.js";
import { forgetColours } from "./chart.js";
import { detailOf, dialog, isAwaited, showDetail } from "./detail.js";
import { arrange, fill } from "./dom.js";
import { showSummary } from "./summary.js";
import { ago } from "./words.js";

const INTERVAL = 1000;
const PATIENCE = 4000;
const CROWD = 24;

const byId = (id) => document.getElementById(id);
const [filter, pause, grid] = ["filter", "pause", "cards"].map(byId);
const sheet = dialog.querySelector(".sheet");
const cards = new Map();
let view, heard, timer, opened, isLost;
let requests = 0;

async function poll() {
  clearTimeout(timer);
  const [number, started] = [++requests, performance.now()];
  // Unlike the page's own address, this has no password in it, which `fetch` would refuse.
  const address = Object.assign(new URL("view", import.meta.url), { username: "", password: "" });
  if (opened != null) address.searchParams.set("open", opened);
  const isFrozen = isPaused() && view?.paused != null;
  if (isPaused() && !isFrozen) address.searchParams.set("pause", "");
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
  if (number !== requests) return;
  isLost = !answer;
  if (answer && !isFrozen) [view, heard] = [{ ...answer, cards: answer.cards ?? [] }, Date.now()];
  if (answer?.opened && isFrozen) complete(answer.opened);
  if (needsNews()) timer = setTimeout(poll, Math.max(100, started + INTERVAL - performance.now()));
  render();
}

function needsNews() {
  if (!isPaused() || !view?.paused) return true;
  return view.cards.some(({ name }) => name === opened) && isAwaited(detailOf(opened, view), view);
}

/** A fleet's instances report stages and events only for opened cards, so a paused page may have to ask later. */
function complete(later) {
  const [kept, since] = [detailOf(later.name, view), (Date.now() - heard) / 1000];
  const events = later.events.filter(([age]) => age >= since).map(([age, ...rest]) => [age - since, ...rest]);
  const detail = { ...later, ...kept, stages: later.stages, events, isLater: true };
  view.paused = [detail, ...view.paused.filter((other) => other !== kept)];
}

const isPaused = () => pause.ariaPressed === "true";

function render() {
  if (view) showView();
  const since = heard ? ` These figures are from ${new Date(heard).toLocaleTimeString()}.` : "";
  byId("lost").hidden = !isLost;
  fill(byId("lost"), isLost ? `Connection lost.${since} Trying again…` : "");
  fill(dialog.querySelector(".stale"), isLost ? "Connection lost" : "");
  if (isLost) document.title = "Connection lost · Seawall";
  document.body.classList.toggle("is-lost", isLost);
  byId("pulse").classList.toggle("live", !isLost && !isPaused());
  const silence = heard ? `Last heard ${ago((Date.now() - heard) / 1000)}` : "Connecting";
  fill(byId("pulse"), isPaused() ? "Paused" : isLost ? silence : "Live");
}

function showView() {
  showSummary(view);
  const names = new Set(view.cards.map(({ name }) => name));
  for (const [name, card] of cards) if (!names.has(name) && cards.delete(name)) card.dispose();
  for (const name of names) if (!cards.has(name)) cards.set(name, new Card(name, open));

  const wanted = filter.value.trim().toLowerCase();
  const shown = view.cards.filter(({ name }) => name.toLowerCase().includes(wanted));
  document.body.classList.toggle("is-crowded", view.cards.length > 2 * CROWD);
  document.body.classList.toggle("is-few", shown.length <= 3);
  arrange(grid, shown.map(({ name }) => cards.get(name).element));
  arrange(byId("wall"), view.cards.map(({ name }) => cards.get(name).stone));
  for (const card of view.cards) {
    const isWell = card.condition === "healthy" || card.condition === "idle";
    cards.get(card.name).update(card, view.instances, isWell && shown.length > CROWD);
  }
  byId("empty").hidden = shown.length > 0;
  fill(byId("empty"), view.cards.length ? "No pipeline has that in its name." : "No pipelines yet. They appear as they are created.");
  if (opened != null) showDetail(opened, view);
}

/** The address names the opened card, so that it can be passed on. */
function open(name) {
  opened = name;
  history.replaceState(null, "", `#${new URLSearchParams({ open: name })}`);
  if (!dialog.open) dialog.showModal();
  if (view) showDetail(name, view);
  // The keys that scroll act on what has the focus.
  sheet.focus();
  sheet.scrollTop = 0;
  if (needsNews()) poll();
}

function followAddress() {
  const name = new URLSearchParams(location.hash.slice(1)).get("open");
  if (name != null) open(name);
}

dialog.onclose = () => {
  cards.get(opened)?.button.focus();
  opened = undefined;
  history.replaceState(null, "", location.pathname + location.search);
};
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

filter.oninput = render;
filter.onkeydown = (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  grid.querySelector("button")?.focus();
};

pause.onclick = () => {
  pause.ariaPressed = String(!isPaused());
  poll();
};

const darkness = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

function applyTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : darkness.matches;
  byId("theme").textContent = isDark ? "Light" : "Dark";
  forgetColours();
  if (view) render();
}

byId("theme").onclick = ({ target }) => {
  root.dataset.theme = target.textContent.toLowerCase();
  const address = new URL(location);
  address.searchParams.set("theme", root.dataset.theme);
  history.replaceState(null, "", address.search + address.hash);
  applyTheme();
};
darkness.onchange = applyTheme;

/** The card that an arrow key leads to from `card`. */
function neighbour(card, key) {
  const all = [...grid.children];
  const [index, left] = [all.indexOf(card), card.offsetLeft];
  const isInColumn = (other) => other.offsetLeft === left;
  return {
    ArrowLeft: () => all[index - 1],
    ArrowRight: () => all[index + 1],
    ArrowUp: () => all.slice(0, index).findLast(isInColumn),
    ArrowDown: () => all.slice(index + 1).find(isInColumn),
    Home: () => all[0],
    End: () => all.at(-1),
  }[key]?.();
}

document.onkeydown = (event) => {
  if (dialog.open || event.target === filter || event.altKey || event.ctrlKey || event.metaKey) return;
  const card = event.target.closest(".card");
  const first = grid.querySelector("button");
  if (event.key === "Enter" && event.target === document.body) {
    event.preventDefault();
    return first?.click();
  }
  const moved = card ? neighbour(card, event.key)?.querySelector("button") : event.key.startsWith("Arrow") && first;
  const next = event.key === "/" ? filter : moved;
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  (next.closest(".card") ?? next).scrollIntoView({ block: "nearest" });
};

window.onresize = () => view && render();
window.onhashchange = followAddress;

const theme = new URLSearchParams(location.search).get("theme");
if (theme === "light" || theme === "dark") root.dataset.theme = theme;
applyTheme();
followAddress();
poll();
