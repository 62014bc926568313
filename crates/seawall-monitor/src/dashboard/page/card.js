// A pipeline's card, and the parts that its opened form shares.

import { drawTraffic } from "./chart.js";
import { copyOf, fill, h, mark } from "./dom.js";
import { ago, calls, count, duration, lookups, percent, rate, stateName, states, status } from "./words.js";

export const withUnit = ([number, unit]) => [number, unit && h("small", "", unit)];

/** Each of `latencies` is shown, or else the mean if there is no histogram. */
export function showFigures(list, figures, latencies, extras = []) {
  const known = figures.p50 == null && figures.mean != null ? ["mean"] : latencies;
  // A card has room for four figures, and the calls in flight matter more than a median when they hang.
  const showsRunning = figures.running > 0 && (extras.length > 0 || figures.hang != null || !calls(figures.rates));
  const times = showsRunning && !extras.length ? known.slice(-1) : known;
  const isAlarming = figures.error_rate >= 0.02;
  const entries = [
    !calls(figures.rates) && lookups(figures.rates)
      ? ["lookups/s", [rate(lookups(figures.rates))]]
      : ["calls/s", [figures.instances ? rate(calls(figures.rates)) : "–"]],
    ["errors", percent(figures.error_rate), isAlarming ? "alarm" : ""],
    ...times.map((time) => [time, duration(figures[time])]),
    ...(showsRunning ? [["in flight", [count(figures.running)], figures.hang == null ? "" : "alarm"]] : []),
    ...extras.filter((extra) => figures.rates[extra]).map((extra) => [`${extra}/s`, [rate(figures.rates[extra])]]),
  ];
  const entry = ([label, value, tone]) => h("div", tone, h("dt", "", label), h("dd", "", ...withUnit(value)));
  fill(list, entries, () => entries.map(entry));
}

export function showTraffic(canvas, legend, { traffic, rates }) {
  const outcomes = ["succeeded", "failed", "rejected"].map((outcome) => [outcome, rate(rates[outcome])]);
  const entry = ([outcome, value]) => h("li", "", h("i", `key ${outcome}`), h("b", "", value), ` ${outcome}`);
  fill(legend, outcomes, () => outcomes.map(entry));
  canvas.ariaLabel = `Calls a second: ${outcomes.map(([outcome, value]) => `${value} ${outcome}`).join(", ")}`;
  if (canvas.clientWidth) drawTraffic(canvas, traffic);
}

export function showLimits(list, { limits, rates }) {
  const rows = limits.map(({ label, free, capacity, waiting, is_shared }) => {
    const name = is_shared ? `shared ${label}` : label;
    const used = Math.max(0, capacity - free);
    const share = capacity == null ? null : capacity > 0 ? used / capacity : 1;
    const amount = capacity == null ? `${count(free)} free` : `${count(used)} / ${count(capacity)}`;
    return [name, share, amount + (waiting > 0 ? ` + ${count(waiting)} waiting` : ""), share >= 0.9 || waiting > 0];
  });
  const hits = (rates.hits ?? 0) / lookups(rates);
  if (lookups(rates)) rows.push(["cache hits", hits, percent(hits).join("")]);
  const row = ([label, share, amount, isFull]) => {
    const bar = h("span", share == null ? "" : "bar");
    bar.style.setProperty("--share", `${share * 100}%`);
    return h("li", isFull ? "full" : "", h("span", "", label), bar, h("span", "", amount));
  };
  fill(list, rows, () => rows.map(row));
}

const ENDPOINT_STATES = [["unhealthy", "failing"], ["ejected", "failing"], ["ramping", "strained"]];

/** A row for each of up to `most` endpoints, with its share of the attempts. Those in trouble come first. */
export function showEndpoints(list, { endpoints, instances }, most = Infinity) {
  const total = endpoints.reduce((sum, { attempts }) => sum + attempts, 0);
  const all = endpoints.map(({ label, states, attempts, failures, latency }) => {
    const [state, condition] = ENDPOINT_STATES.find(([state]) => states[state]) ?? [null, attempts ? "healthy" : "idle"];
    const where = instances > 1 ? ` on ${states[state]} of ${instances}` : "";
    const errors = failures ? `${percent(Math.min(failures / attempts, 1) || 1).join("")} errors` : null;
    const words = state ? state + where : errors ?? duration(latency).join(" ");
    return [condition, label, total ? attempts / total : 0, words];
  });
  if (all.length > most) all.sort((one, other) => (other[0] === "failing") - (one[0] === "failing"));
  const row = ([condition, label, share, words]) => {
    const [name, bar] = [h("span"), h("span", "bar")];
    mark(name, condition, label);
    name.title = label;
    bar.style.setProperty("--share", `${share * 100}%`);
    return h("li", "", name, bar, h("span", "", percent(share).join("")), h("span", condition, words));
  };
  const [rows, hidden] = [all.slice(0, most), all.length - most];
  fill(list, [rows, hidden], () => [...rows.map(row), ...(hidden > 0 ? [h("li", "more", `and ${hidden} more`)] : [])]);
}

const cards = new WeakMap();

// Of 500 cards, only those near the screen are kept up to date in full.
const viewport = new IntersectionObserver(
  (changes) => changes.forEach(({ target, isIntersecting }) => cards.get(target).setVisible(isIntersecting)),
  { rootMargin: "300px" },
);

export class Card {
  element = copyOf("card");
  stone = h("span");
  button = this.#part("button");
  #isVisible = false;
  #last;

  constructor(name, open) {
    this.button.textContent = this.button.title = name;
    this.button.onclick = this.stone.onclick = () => open(name);
    cards.set(this.element, this);
    viewport.observe(this.element);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  update(card, instances, isSlim) {
    const hasNewShape = !this.#last || this.element.classList.contains("is-slim") !== isSlim;
    this.#last = { card, instances };
    this.element.dataset.condition = card.condition;
    this.element.classList.toggle("is-slim", isSlim);
    mark(this.#part(".pill"), card.condition, status(card));
    mark(this.stone, card.condition, "");
    this.stone.title = `${card.name}: ${card.condition}`;
    this.button.ariaDescription = card.condition;
    if (hasNewShape) showFigures(this.#part(".figures"), card, ["p50", "p99"]);
    if (this.#isVisible) this.#draw();
  }

  setVisible(isVisible) {
    this.#isVisible = isVisible;
    if (isVisible) this.#draw();
    else this.#part("canvas").width = 0;
  }

  dispose() {
    viewport.unobserve(this.element);
  }

  #draw() {
    const { card, instances } = this.#last;
    showFigures(this.#part(".figures"), card, ["p50", "p99"]);
    showLimits(this.#part(".limits"), card);
    showEndpoints(this.#part(".endpoints"), card, 6);
    fill(this.#part(".notes"), notes(card), (notes) => (notes.length ? [notes.join(" · ")] : []));
    const transition = ([{ to, age }, instance]) => {
      const where = instances.length > 1 ? ` on ${instances[instance].name}` : "";
      return h("li", "", h("b", "", stateName(to)), ` ${ago(age)}${where}`);
    };
    fill(this.#part(".transitions"), card.transitions, (all) => all.map(transition));
    // The chart takes the room that the rest leaves.
    showTraffic(this.#part("canvas"), this.#part(".legend"), card);
  }
}

/** What the pill has no room for. */
export function notes(card) {
  const where = (number) => (card.instances > 1 ? ` on ${number} of ${card.instances}` : "");
  return [
    ...states(card).slice(1).filter((words) => !words.endsWith("closed")),
    ...(card.hang == null ? [] : [`no answer for ${card.hang} s`]),
    ...Object.entries(card.notes).map(([note, number]) => note + where(number)),
  ];
}
