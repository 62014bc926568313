// Builds elements. Names and messages only ever become text nodes, never markup.

export function h(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child != null));
  return element;
}

export const copyOf = (template) => document.getElementById(template).content.firstElementChild.cloneNode(true);

export function icon(condition) {
  const svg = copyOf("icon");
  svg.firstElementChild.setAttribute("href", `#i-${condition}`);
  return svg;
}

const shown = new WeakMap();

/** Fills `element` with `build(data)`, unless that is what it shows, so that selections survive. */
export function fill(element, data, build = (text) => [text]) {
  const key = JSON.stringify(data);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  element.replaceChildren(...build(data));
}

/** Gives `element` a condition, with a shape and words that say the same as its colour. */
export function mark(element, condition, words) {
  fill(element, [condition, words], () => {
    element.dataset.condition = condition;
    return [icon(condition), words];
  });
}

/** Makes `children` the children of `parent`, and leaves alone those that are in place. */
export function arrange(parent, children) {
  const [wanted, focused] = [new Set(children), document.activeElement];
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
