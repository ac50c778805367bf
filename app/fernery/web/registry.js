// What the service holds, and which dataset, descriptor and classifier the user has chosen.

import { everything } from "./api.js";

const FIRST_DESCRIPTOR = "natural-7x7-d8";
const listeners = [];
let reloads = 0;

export const records = { datasets: [], descriptors: [], classifiers: [] };

export const onChange = (listener) => listeners.push(listener);

/** The user's choice or, failing that, the newest of their own. */
export function chosen(kind) {
  const all = records[kind];
  return (
    all.find(({ id }) => id === sessionStorage.getItem(kind)) ??
    all.findLast((record) => !record.read_only) ??
    all.find(({ name }) => name === FIRST_DESCRIPTOR) ??
    all[0]
  );
}

export function choose(kind, id) {
  sessionStorage.setItem(kind, id);
  for (const listener of listeners) listener();
}

export async function reload() {
  const turn = ++reloads;
  const kinds = Object.keys(records);
  const lists = await Promise.all(kinds.map((kind) => everything(`/v1/${kind}`)));
  if (turn < reloads) return; // a later reload knows better
  kinds.forEach((kind, index) => (records[kind] = lists[index]));
  for (const listener of listeners) listener();
}

/** `wish`, made into a name that is valid and not yet in use. */
export function freeName(kind, wish, alsoTaken = []) {
  const taken = new Set([...records[kind].map(({ name }) => name), ...alsoTaken]);
  const base = [...wish].slice(0, 90).join("").trim() || "images";
  let name = base;
  for (let copy = 2; taken.has(name); copy++) name = `${base}-${copy}`;
  return name;
}
