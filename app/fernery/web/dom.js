// Building elements. Strings become text nodes, so nothing that a user wrote is ever parsed as HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return replace(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Children may be nested in arrays; false, null and undefined are left out. */
export function replace(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child !== false && child != null);
  element.replaceChildren(...kept);
  return element;
}

export const view = (title, lead, ...children) =>
  h("section", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "lead" }, lead), children);

export const card = (title, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), children);

export const note = (...children) => h("p", { class: "quiet" }, children);

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** Pairs of [name, value]. Those without a value are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value != null)
      .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

export function table(headings, rows) {
  const cells = (tag, values) =>
    h(
      "tr",
      {},
      values.map((value) => h(tag, {}, value)),
    );
  const body = h(
    "tbody",
    {},
    rows.map((row) => cells("td", row)),
  );
  const whole = h("table", {}, h("thead", {}, cells("th", headings)), body);
  return h("div", { class: "scroll", tabindex: 0 }, whole);
}

export function picture(blob, alt, attributes = {}) {
  const src = URL.createObjectURL(blob);
  return h("img", { src, alt, onload: () => URL.revokeObjectURL(src), ...attributes });
}

/** Calls `render` only when `key()` differs from the last time. */
export function whenChanged(key, render) {
  let last;
  return () => {
    const now = JSON.stringify([key()]);
    if (now === last) return;
    last = now;
    render();
  };
}

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const seconds = (value) => (value == null ? null : `${value.toFixed(value < 10 ? 2 : 0)} s`);
export const count = (amount, one, many = `${one}s`) =>
  `${number(amount)} ${amount === 1 ? one : many}`;
