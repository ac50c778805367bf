// Files from a drop or a file dialog, each as {blob, name}, where a name keeps its folders.

import { button, h } from "../dom.js";

/** `onfiles` gets a promise, since reading a dropped folder takes time and can fail. */
export function dropZone(onfiles, ...children) {
  const zone = h("div", { class: "drop" }, children);
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", ({ dataTransfer }) => {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
    if (items.length) onfiles(Promise.all(items.map(filesOfItem)).then((lists) => lists.flat()));
  });
  return zone;
}

export function fileButton(label, onfiles, attributes = {}) {
  const input = h("input", { type: "file", hidden: true, ...attributes });
  input.addEventListener("change", () => {
    const files = [...input.files].map(named);
    input.value = ""; // so that the same choice can be made again
    if (files.length) onfiles(Promise.resolve(files));
  });
  return [button(label, () => input.click()), input];
}

const named = (blob) => ({ blob, name: blob.webkitRelativePath || blob.name });

function filesOfItem(item) {
  const entry = item.webkitGetAsEntry();
  return entry?.isDirectory ? filesUnder(entry) : [named(item.getAsFile())];
}

async function filesUnder(entry) {
  if (entry.isFile) {
    const blob = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ blob, name: entry.fullPath.slice(1) }];
  }
  const reader = entry.createReader();
  const lists = [];
  // A reader gives a hundred entries at a time, and then an empty list.
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (entries.length === 0) return lists.flat();
    lists.push(...(await Promise.all(entries.map(filesUnder))));
  }
}
