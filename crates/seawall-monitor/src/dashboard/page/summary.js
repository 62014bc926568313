// The top of the page: the verdict, the totals and the instances.

import { withUnit } from "./card.js";
import { fill, h, icon, mark } from "./dom.js";
import { ago, calls, percent, plural, rate } from "./words.js";

const CONDITIONS = ["failing", "strained", "gone", "healthy", "idle"];
const INSTANCE_TONES = { live: "healthy", late: "strained", gone: "failing", connecting: "idle" };
const LONGEST_NAMES = 28;
const byId = (id) => document.getElementById(id);

export function showSummary({ cards, instances, is_fleet }) {
  const tally = CONDITIONS.map((condition) => [condition, cards.filter((card) => card.condition === condition).length]);
  const present = tally.filter(([, number]) => number > 0);
  const [condition, words] = verdict(cards, present[0], instances);
  mark(byId("verdict"), condition, words);
  const parts = present.map(([condition, number]) => `${number} ${condition}`).join(", ");
  fill(byId("tally"), plural(cards.length, "pipeline") + (parts && `: ${parts}`));

  const total = { succeeded: 0, failed: 0, rejected: 0, other: 0 };
  for (const { rates } of cards.filter((card) => !card.is_counted_elsewhere)) {
    for (const outcome in total) total[outcome] += rates[outcome] ?? 0;
  }
  const judged = calls(total) - total.other;
  fill(byId("calls"), rate(calls(total)));
  const errors = percent(judged ? (total.failed + total.rejected) / judged : null);
  fill(byId("errors"), errors, () => withUnit(errors).filter(Boolean));

  const applications = [...new Set(instances.map(({ application }) => application).filter(Boolean))];
  const subject = [applications.slice(0, 3).join(", "), is_fleet && plural(instances.length, "instance")];
  fill(byId("application"), subject.filter(Boolean).join(" · "));
  document.title = [words, applications[0], "Seawall"].filter(Boolean).join(" · ");

  byId("instances").hidden = !is_fleet;
  fill(byId("instances"), is_fleet ? instances.map(describe) : [], (all) => all.map(chip));
  showReloads(instances.filter(({ status }) => status !== "gone"), is_fleet);
}

function verdict(cards, [worst, number] = [], instances) {
  const [gone, late] = ["gone", "late"].map((wanted) => instances.filter(({ status }) => status === wanted).length);
  if (gone + late && !instances.some(({ status }) => status === "live")) return ["failing", "No instance answers"];
  if (worst === "failing" || worst === "strained") {
    const names = cards.slice(0, number).map(({ name }) => name).join(" and ");
    return [worst, `${number <= 2 && names.length <= LONGEST_NAMES ? names : plural(number, "pipeline")} ${worst}`];
  }
  if (gone) return ["strained", `${plural(gone, "instance")} gone`];
  if (late) return ["strained", `${plural(late, "instance")} not answering`];
  return worst === "healthy" ? ["healthy", "All is well"] : ["idle", "No calls"];
}

function describe({ name, status, silence, problem, restarts }) {
  const heard = silence != null && status !== "live" && `last heard ${ago(silence)}`;
  const facts = [status !== "live" && status, heard, problem, restarts > 0 && plural(restarts, "restart")];
  return [INSTANCE_TONES[status], name, facts.filter(Boolean).join(" · ")];
}

function chip([condition, name, facts]) {
  const item = h("li", "", icon(condition), name, facts ? h("span", "", facts) : null);
  item.dataset.condition = condition;
  return item;
}

function showReloads(instances, isFleet) {
  const failing = instances.filter(({ reloads }) => reloads?.is_failing);
  const where = isFleet ? ` on ${failing.map(({ name }) => name).join(", ")}` : "";
  byId("reloads").hidden = !failing.length;
  const place = failing.map(({ reloads }) => reloads.error_at).find(Boolean);
  const lead = `${place ? `The first error is in ${place}. ` : ""}Run “seawall check” on the files to see why.`;
  fill(byId("reloads"), `The last edit of the configuration failed to load${where}. The earlier settings are still in force. ${lead}`);
  const sum = (outcome) => instances.reduce((sum, { reloads }) => sum + (reloads?.[outcome] ?? 0), 0);
  const [applied, failed] = [sum("applied"), sum("failed")];
  fill(byId("reload-counts"), applied + failed ? ` Reloads: ${applied} applied, ${failed} failed.` : "");
}
