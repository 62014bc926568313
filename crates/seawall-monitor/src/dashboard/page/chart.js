// The charts. Each outcome has a texture as well as a colour.

import { duration, rate } from "./words.js";

const POINTS = 60;
const OUTCOMES = [["succeeded", "good"], ["failed", "bad"], ["rejected", "refused"]];
let palette;

export function forgetColours() {
  palette = undefined;
}

function colours() {
  if (palette) return palette;
  // Only a computed colour has `light-dark()` resolved.
  const probe = document.body.appendChild(document.createElement("i"));
  const resolve = (name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  };
  palette = Object.fromEntries(["good", "bad", "refused", "warn", "faint", "line"].map(resolve));
  probe.remove();
  palette.textures = {
    failed: texture(palette.bad, (pen) => [0, 6, 12].forEach((at) => pen.stroke(new Path2D(`M${at + 1} -1l-8 8`)))),
    rejected: texture(palette.refused, (pen) => [1, 4].forEach((at) => pen.fillRect(at, at, 1.4, 1.4))),
  };
  return palette;
}

function texture(colour, draw) {
  const tile = new OffscreenCanvas(6, 6);
  draw(Object.assign(tile.getContext("2d"), { strokeStyle: colour, fillStyle: colour, lineWidth: 1.3 }));
  return tile;
}

/** The lowest round number that is at least `value`, so that the scale seldom changes. */
function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return [1, 1.5, 2, 3, 4, 6, 8, 10].find((step) => step * magnitude >= value) * magnitude;
}

/** Clears the canvas, draws the scale, and returns what turns a line of values into points. */
function frame(canvas, highest, label) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const size = parseFloat(getComputedStyle(canvas).fontSize) * 0.68;
  const [hasScale, top] = [height > 5 * size, ceiling(highest)];
  const headroom = hasScale ? size + 5 : 2;
  const y = (value) => height - 1 - (value / top) * (height - 1 - headroom);
  pen.fillStyle = colours().line;
  for (const level of hasScale ? [0, top / 2, top] : [0]) pen.fillRect(0, Math.round(y(level)), width, 1);
  if (hasScale) {
    Object.assign(pen, { fillStyle: colours().faint, font: `${size}px ${getComputedStyle(canvas).fontFamily}` });
    pen.fillText(label(top), 0, size);
  }
  Object.assign(pen, { lineWidth: 1.6, lineJoin: "round" });
  const x = (index) => (index / (POINTS - 1)) * width;
  return { pen, place: (line) => line.map((value, index) => (value == null ? null : [x(index), y(value)])) };
}

const padded = (line, filler) => [...Array(POINTS - line.length).fill(filler), ...line];

/** A path through the points, broken wherever one is missing. */
function through(points) {
  const path = new Path2D();
  points.forEach((point, index) => point && path[points[index - 1] ? "lineTo" : "moveTo"](...point));
  return path;
}

export function drawTraffic(canvas, traffic) {
  const lines = OUTCOMES.map(([outcome]) => padded(traffic[outcome], 0));
  const levels = [padded([], 0)];
  for (const line of lines) levels.push(line.map((value, index) => value + levels.at(-1)[index]));
  const { pen, place } = frame(canvas, Math.max(1, ...levels.at(-1)), (top) => `${rate(top)}/s`);
  OUTCOMES.forEach(([outcome, tone], layer) => {
    const [colour, tile] = [colours()[tone], colours().textures[outcome]];
    const area = through([...place(levels[layer + 1]), ...place(levels[layer]).reverse()]);
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, globalAlpha: 0.22 }).fill(area);
    if (tile) Object.assign(pen, { fillStyle: pen.createPattern(tile, "repeat"), globalAlpha: 0.8 }).fill(area);
    const isPresent = (index) => lines[layer].slice(Math.max(0, index - 1), index + 2).some((value) => value > 0);
    pen.globalAlpha = 1;
    pen.stroke(through(place(levels[layer + 1].map((level, index) => (isPresent(index) ? level : null)))));
  });
}

export function drawLatency(canvas, { p50, p99 }) {
  const { pen, place } = frame(canvas, Math.max(0.001, ...p99), (top) => duration(top).join(" "));
  for (const [line, tone, dashes] of [[p99, "warn", [5, 4]], [p50, "good", []]]) {
    const points = place(padded(line, null));
    pen.strokeStyle = pen.fillStyle = colours()[tone];
    pen.setLineDash(dashes);
    pen.stroke(through(points));
    const lone = points.filter((point, index) => point && !points[index - 1] && !points[index + 1]);
    for (const [x, y] of lone) pen.fillRect(x - 1.5, y - 1.5, 3, 3);
  }
}
