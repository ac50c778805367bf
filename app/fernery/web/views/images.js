// Bringing images in, and seeing what arrived.

import { route } from "../api.js";
import {
  button,
  card,
  count,
  facts,
  h,
  note,
  number,
  picture,
  replace,
  table,
  view,
  whenChanged,
} from "../dom.js";
import { action } from "../parts/action.js";
import { dropZone, fileButton } from "../parts/drop.js";
import { deleteButton, field, picker, row, together } from "../parts/fields.js";
import { choose, chosen, freeName, reload } from "../registry.js";

const THUMBNAILS = 8;
const CLASSES = 12;
const LISTED = 1000;

export function imagesView() {
  const datasets = picker("datasets", "Dataset");
  const deleting = action();
  const contents = h("div");
  const next = h("a", { class: "button primary", href: "#learn" }, "Learn from it");
  const controls = row(datasets.element, together(next, deleteButton("datasets", deleting)));
  const shelf = card("Your images", controls, contents);
  const draw = whenChanged(
    () => chosen("datasets"),
    () => {
      shelf.hidden = !chosen("datasets");
      replace(contents, chosen("datasets") && datasetContents(chosen("datasets")));
    },
  );
  const element = view(
    "Start with your images",
    "Fernery learns what to measure in them, in seconds and on a CPU.",
    uploader(),
    shelf,
    deleting.element,
  );
  return { element, update: () => (datasets.update(), draw()) };
}

function uploader() {
  const name = h("input", { maxlength: 100, placeholder: "As the folder or archive" });
  const label = h("input", { placeholder: "From folders or a CSV" });
  const bar = h("progress", { max: 1, hidden: true, "aria-label": "Upload" });
  const outcome = action();
  const nameOr = (wish) => name.value.trim() || freeName("datasets", wish);

  async function create(makeRequest) {
    if (!bar.hidden) return; // a second upload would end the first
    bar.hidden = false;
    bar.removeAttribute("value");
    // Once all is sent, the service still has to read it.
    const onprogress = (sent) => (sent < 1 ? (bar.value = sent) : bar.removeAttribute("value"));
    await outcome.run(async ({ call }) => {
      const dataset = await call({ method: "POST", ...(await makeRequest()) }, { onprogress });
      name.value = label.value = "";
      await reload();
      choose("datasets", dataset.id);
    });
    bar.hidden = true;
  }

  const upload = (pending) =>
    create(async () => {
      const files = await pending;
      if (files.length === 0) throw new Error("That folder is empty.");
      const stem = files[0].name.split("/")[0].replace(/(\.tar)?\.\w+$/, "");
      const fields = { name: nameOr(stem), ...(label.value.trim() && { label: label.value }) };
      return { path: "/v1/datasets", files, fields };
    });
  const useSamples = () =>
    create(() => ({ path: "/v1/samples", json: { name: nameOr("samples") } }));

  const zone = dropZone(
    upload,
    h("strong", {}, "Drop a folder, a zip or images here"),
    note("One folder for each class, or a CSV with the columns file and label."),
    row(
      fileButton("Choose a folder", upload, { webkitdirectory: true }),
      fileButton("Choose files", upload, { multiple: true }),
      button("Use the samples", useSamples, { class: "primary" }),
    ),
    bar,
  );
  const options = row(field("Dataset name", name), field("Label for all", label));
  const more = h("details", {}, h("summary", {}, "Name and label"), options);
  return card("Add a dataset", zone, more, outcome.element);
}

function datasetContents(dataset) {
  const { items, skipped, repeats, repeat_count: repeatCount } = dataset;
  const classes = Object.entries(dataset.classes);
  const splits = Object.entries(dataset.splits).map(([split, size]) => `${number(size)} ${split}`);
  return [
    facts([
      [dataset.kind === "images" ? "Images" : "Feature arrays", number(items)],
      ["Classes", number(classes.length)],
      ["Unlabelled", dataset.unlabelled ? number(dataset.unlabelled) : null],
      ["Groups", dataset.groups ? number(dataset.groups) : null],
      ["Splits", splits.join(", ") || null],
      ["Skipped", number(skipped.length)],
    ]),
    listing(
      count(skipped.length, "skipped file"),
      ["File", "Reason"],
      skipped.map((s) => [s.file, s.reason]),
      true,
    ),
    listing(
      count(repeatCount, "repeated image"),
      ["File", "Copy of"],
      repeats.map((r) => [r.file, r.same_as]),
    ),
    classRows(dataset, classes.length ? classes : [[null, items]]),
  ];
}

const listing = (title, headings, rows, open = false) =>
  rows.length > 0 &&
  h(
    "details",
    { class: "listing", open },
    h("summary", {}, title),
    table(headings, rows.slice(0, LISTED)),
    rows.length > LISTED && note(`These are the first ${number(LISTED)}. The API lists the rest.`),
  );

function classRows(dataset, classes) {
  const list = h("ul", { class: "classes" });
  const more = button("More classes", () => {
    const shown = list.children.length;
    list.append(
      ...classes.slice(shown, shown + CLASSES).map((entry) => classRow(dataset, ...entry)),
    );
    more.hidden = list.children.length === classes.length;
  });
  more.click();
  return [list, more];
}

function classRow(dataset, label, size) {
  const path = route`/v1/datasets/${dataset.id}/items`;
  const strip = h("div", { class: "thumbnails" });
  const loading = action();
  let cursor;
  const load = () =>
    loading.run(async ({ quietly }) => {
      const page = await quietly({ path, query: { label, cursor, limit: THUMBNAILS } });
      const thumbnail = async ({ id, file }) => {
        const request = { path: `${path}/${id}/preview`, query: { size: 160 }, output: "item.png" };
        return picture(await quietly(request), file, { title: file });
      };
      more.before(...(await Promise.all(page.items.map(thumbnail))));
      cursor = page.next_cursor;
      more.hidden = !cursor;
    });
  const more = button("More", load, { hidden: true, "aria-label": `More of ${label ?? "these"}` });
  strip.append(more);
  if (dataset.kind === "images") load();
  const name = h("div", {}, h("strong", {}, label ?? "No label"), note(count(size, "item")));
  return h("li", {}, name, h("div", {}, strip, loading.element));
}
