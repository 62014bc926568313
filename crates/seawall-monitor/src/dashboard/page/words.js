// Figures and states as people read them.

const NONE = "–";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (value) => (value < 10000 ? String(Math.round(value)) : compact.format(value));
export const rate = (value = 0) => (value > 0 && value < 9.95 ? Math.max(value, 0.1).toFixed(1) : count(value));
export const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const calls = ({ succeeded = 0, failed = 0, rejected = 0, other = 0 }) => succeeded + failed + rejected + other;

/** A number and its unit. */
export function percent(share) {
  if (share == null) return [NONE];
  return [share > 0 && share < 0.0005 ? "<0.1" : rate(share * 100), "%"];
}

/** A number and its unit. The histogram tells nothing apart below 0.1 ms or above a minute. */
export function duration(seconds) {
  if (seconds == null) return [NONE];
  if (seconds < 0.0001) return ["<0.1", "ms"];
  if (seconds >= 60) return ["60+", "s"];
  return seconds < 0.9995 ? [rate(seconds * 1000), "ms"] : [rate(seconds), "s"];
}

export function ago(seconds) {
  if (seconds < 1) return "just now";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

const STATES = {
  open: "open",
  forced_open: "forced open",
  half_open: "half-open",
  disabled: "disabled",
  metrics_only: "metrics only",
  closed: "closed",
};

export const stateName = (state) => (Object.hasOwn(STATES, state) ? STATES[state] : state);

/** The states of a card's breakers, the most troubled first: "1 of 3 open", "2 of 3 closed". */
export function states({ breakers }) {
  const all = Object.values(breakers).reduce((sum, each) => sum + each, 0);
  const present = Object.keys(STATES).filter((state) => breakers[state]);
  return present.map((state) => (all > 1 ? `${breakers[state]} of ${all} ${STATES[state]}` : STATES[state]));
}

/** A closed breaker is no news on a failing card, so its condition comes first there. */
export function status(figures) {
  const [worst] = states(figures);
  if (figures.condition === "strained" && figures.hang != null) return "calls hang";
  const isOpen = figures.breakers.open || figures.breakers.forced_open || figures.breakers.half_open;
  if (worst && figures.condition === "failing" && !isOpen) return `failing · ${worst.replace(/^(\d+) of \1 /, "")}`;
  return worst ?? figures.condition;
}

export const lookups = ({ hits = 0, misses = 0 }) => hits + misses;
