// Labelled form controls.

import { button, h, replace, whenChanged } from "../dom.js";
import { route } from "../api.js";
import { choose, chosen, records, reload } from "../registry.js";

let made = 0;

export function field(label, control) {
  control.id = `field-${++made}`;
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control);
}

export const row = (...children) => h("div", { class: "row" }, children);

/** Buttons that stay on one line when their row wraps. */
export const together = (...children) => h("div", { class: "together" }, children);

/** `options` maps each value to its text. */
export const select = (name, options, attributes = {}) =>
  setOptions(h("select", { name, ...attributes }), Object.entries(options));

export function setOptions(control, pairs, value = control.value) {
  const option = ([own, text]) => h("option", { value: own, selected: own === value }, text);
  return replace(control, pairs.map(option));
}

export const integer = (name, value, min, max, attributes = {}) =>
  h("input", { type: "number", required: true, name, value, min, max, ...attributes });

export const tick = (name, label, attributes = {}) =>
  h("label", { class: "tick" }, h("input", { type: "checkbox", name, ...attributes }), label);

/** The choice of a dataset, descriptor or classifier, which all views share. */
export function picker(kind, label) {
  const control = h("select", { onchange: () => choose(kind, control.value) });
  const update = whenChanged(
    () => [records[kind].map(({ id }) => id), chosen(kind)?.id],
    () => {
      const pairs = records[kind].map(({ id, name }) => [id, name]);
      control.disabled = pairs.length === 0;
      setOptions(control, control.disabled ? [["", "None yet"]] : pairs, chosen(kind)?.id);
    },
  );
  return { element: field(label, control), update };
}

export function deleteButton(kind, outcome, label = "Delete") {
  const remove = () => {
    const { name } = chosen(kind);
    if (!confirm(`Delete ${name}? This cannot be undone.`)) return;
    outcome.run(async ({ call }) => {
      await call({ method: "DELETE", path: route`/v1/${kind}/${name}` });
      await reload();
    });
  };
  return button(label, remove, { class: "danger" });
}
