// An opened card: its charts, instances, stages and events.

import { notes, showEndpoints, showFigures, showLimits, showTraffic, withUnit } from "./card.js";
import { drawLatency } from "./chart.js";
import { fill, h, mark } from "./dom.js";
import { ago, calls, duration, percent, rate, status } from "./words.js";

export const dialog = document.getElementById("detail");
const part = (selector) => dialog.querySelector(selector);
const nothing = (words) => [h("li", "nothing", words)];

export const detailOf = (name, view) => (view.paused ?? [view.opened]).find((detail) => detail?.name === name);

/** Whether an instance has stages to report for this card, and has not done so yet. */
export function isAwaited(detail, view) {
  const canReport = ({ instance }) => view.instances[instance].status === "live" && view.instances[instance].is_seawall;
  return !detail || (!detail.stages && detail.rows.some(canReport));
}

export function showDetail(name, view) {
  const card = view.cards?.find((card) => card.name === name);
  const opened = detailOf(name, view);
  fill(part("h2"), name);
  part(".sheet").hidden = !card;
  if (!card) return mark(part(".pill"), "gone", "not found");

  dialog.dataset.condition = card.condition;
  mark(part(".pill"), card.condition, [status(card), ...notes(card)].join(" · "));
  const extras = ["retries", "hedges", "timeouts", "fallbacks"];
  showFigures(part(".figures"), card, ["p50", "p90", "p99"], extras);
  showTraffic(part(".traffic"), part(".outcomes"), card);
  drawLatency(part(".latency"), opened?.latency ?? { p50: [], p99: [] });
  showLimits(part(".limits"), card);
  showEndpoints(part(".endpoints"), card);

  const nameOf = (instance) => view.instances[instance].name;
  part(".breakdown").hidden = !view.is_fleet;
  fill(part("tbody"), opened?.rows ?? [], (rows) => rows.map((each) => row(nameOf(each.instance), each.figures)));

  const [source, stages] = opened?.stages ?? [];
  const origin = view.is_fleet && stages ? `, on ${nameOf(source)}` : "";
  fill(part(".stages-title"), `Stages, outermost first${origin}${opened?.isLater ? ", as read after the pause" : ""}`);
  const absence = isAwaited(opened, view) ? "Waiting for a report…" : "Only a live Seawall service with its dashboard exposed reports these.";
  const missing = stages ? "It has no stages." : absence;
  fill(part(".stages"), stages ?? missing, () => (stages?.length ? stages.map((it) => stage(it, name)) : nothing(missing)));

  const events = (opened?.events ?? []).map(([age, instance, { policy, text, times }]) => [
    ago(age),
    view.is_fleet ? `${nameOf(instance)} · ${policy}` : policy,
    text,
    times > 1 ? `× ${times}` : "",
  ]);
  const event = (cells) => h("li", "", ...cells.map((cell) => h("span", "", cell)));
  fill(part(".events"), [events, missing], () => (events.length ? events.map(event) : nothing(stages ? "None." : absence)));
}

function row(instance, figures) {
  const pill = h("span", "pill");
  mark(pill, figures.condition, status(figures));
  const median = figures.p50 == null && figures.mean != null
    ? [duration(figures.mean).join(" "), "mean"]
    : duration(figures.p50);
  const traffic = figures.instances ? rate(calls(figures.rates)) : "–";
  const cells = [[instance], [pill], [traffic], percent(figures.error_rate), median, duration(figures.p99)];
  return h("tr", "", ...cells.map((cell) => h("td", "", ...withUnit(cell))));
}

function stage({ kind, name, now, settings }, pipeline) {
  const label = name.startsWith(`${pipeline}/`) ? name.slice(pipeline.length + 1) : name;
  const title = h("h4", "", kind, name === pipeline ? null : h("span", "", label));
  const pairs = settings.map(([key, value]) => h("div", "", h("dt", "", key), h("dd", "", value)));
  return h("li", "", title, h("p", "", now), h("dl", "", ...pairs));
}
