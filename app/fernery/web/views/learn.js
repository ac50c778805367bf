// Learning a descriptor or a classifier from a dataset.

import { card, facts, h, note, number, percent, seconds, table, view } from "../dom.js";
import { action } from "../parts/action.js";
import {
  field,
  integer,
  picker,
  row,
  select,
  setOptions,
  tick,
  together,
} from "../parts/fields.js";
import { jobList } from "../parts/jobs.js";
import { choose, chosen, freeName, records, reload } from "../registry.js";

const STRUCTURES = { tree: "Tree", fern: "Fern", quantizer: "SIFT quantizer" };
const OBJECTIVES = { entropy: "Unsupervised", gain: "Supervised", random: "Random" };
const TESTS = {
  pair: "Pairs, as BRIEF",
  center: "Centre, as LBP",
  trio: "Trios",
  filter: "Filters",
};
const SCALES = { 1: "1", "1,2": "1, 2", "1,2,4": "1, 2, 4" };
const QUANTIZERS = { image: "Image-level trees", patch: "Patch-level trees", kmeans: "k-means" };
const METHODS = {
  auto: "Automatic",
  ridge: "Ridge",
  lda: "LDA",
  svm: "Linear SVM",
  "nn-chi2": "Nearest neighbour",
};

export function learnView() {
  const datasets = picker("datasets", "Dataset");
  const missing = note(
    "There is nothing to learn from yet. ",
    h("a", { href: "#images" }, "Add some images."),
  );
  const jobs = jobList(["descriptor", "classifier"], {
    title: (job) => job.name,
    summary,
    async onsuccess({ kind, result }) {
      await reload();
      choose(`${kind}s`, result.id);
    },
  });
  const forms = [descriptorForm(jobs), classifierForm(jobs)];
  const element = view(
    "Learn",
    "A descriptor turns an image into codes and histograms. A classifier turns it into a label.",
    row(datasets.element, missing),
    h(
      "div",
      { class: "halves" },
      forms.map((form) => form.element),
    ),
    jobs.element,
  );
  function update() {
    missing.hidden = records.datasets.length > 0;
    for (const part of [datasets, ...forms]) part.update();
  }
  return { element, update };
}

/** `options()` gives the request's own fields, and `noun()` the end of the suggested name. */
function jobForm({ kind, title, verb, controls, noun, options, jobs }) {
  const name = h("input", { name: "name", maxlength: 100 });
  const submit = h("button", { class: "primary" }, verb);
  const form = h("form", {}, controls, row(field("Name", name), submit));
  const outcome = action();
  const submitted = [];
  const values = () => Object.fromEntries(new FormData(form));

  function request() {
    const json = { name: name.value.trim() || name.placeholder, dataset: chosen("datasets").name };
    return { method: "POST", path: `/v1/${kind}`, json: { ...json, ...options(values()) } };
  }

  function update() {
    const dataset = chosen("datasets");
    submit.disabled = !dataset;
    if (!dataset) return outcome.clear();
    name.placeholder = freeName(kind, `${dataset.name}-${noun(values())}`, submitted);
    outcome.announce(request());
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    outcome.run(async ({ call }) => {
      const job = await call(request());
      submitted.push(job.name);
      name.value = "";
      jobs.add(job);
      update();
    });
  });
  return { element: card(title, form, outcome.element), update };
}

function descriptorForm(jobs) {
  const patch = h(
    "fieldset",
    { class: "fields" },
    field("Learning", select("objective", OBJECTIVES)),
    field("Tests", select("tests", TESTS)),
    field("Patch side", integer("support", 7, 2, 31)),
    field("Depth", integer("depth", 8, 1, 16)),
    field("Trees", integer("trees", 1, 1, 1024)),
    field("Scales", select("scales", SCALES)),
    tick("thresholds", "Thresholds"),
    tick("color", "Colour"),
  );
  const quantizer = h(
    "fieldset",
    { class: "fields", disabled: true },
    field("Method", select("method", QUANTIZERS)),
    field("Trees", integer("trees", 10, 1, 1024)),
    field("Leaves", integer("leaves", 100, 2, 4096)),
  );
  const structure = select("structure", STRUCTURES, {
    oninput() {
      patch.disabled = structure.value === "quantizer";
      quantizer.disabled = !patch.disabled;
    },
  });
  return jobForm({
    kind: "descriptors",
    title: "A descriptor",
    verb: "Learn descriptor",
    controls: h("div", { class: "fields" }, field("Structure", structure), patch, quantizer),
    noun: (values) => values.structure,
    options: (values) => ({ spec: specOf(values) }),
    jobs,
  });
}

function specOf({ structure, objective, tests, method, ...values }) {
  const trees = Number(values.trees);
  if (structure === "quantizer")
    return { kind: structure, method, trees, leaves: Number(values.leaves) };
  return {
    structure,
    objective,
    tests,
    support: Number(values.support),
    depth: Number(values.depth),
    ...(trees !== 1 && { trees }),
    ...(values.scales !== "1" && { scales: values.scales.split(",").map(Number) }),
    ...(values.thresholds && { thresholds: true }),
    ...(values.color && { color: true }),
  };
}

function classifierForm(jobs) {
  const descriptors = select("descriptor", {});
  const form = jobForm({
    kind: "classifiers",
    title: "A classifier",
    verb: "Learn classifier",
    controls: [
      note(
        "Left to itself, it tries forests, grids and augmentations by cross-validation, keeps the " +
          "best, and says how accurate it expects to be. It needs two classes or more.",
      ),
      h(
        "div",
        { class: "fields" },
        field("Descriptor", descriptors),
        field("Method", select("method", METHODS)),
      ),
    ],
    noun: () => "classifier",
    options: ({ descriptor, method }) => ({
      ...(descriptor && { descriptor }),
      ...(method !== "auto" && { method }),
    }),
    jobs,
  });
  function update() {
    setOptions(descriptors, [
      ["", "Its own"],
      ...records.descriptors.map(({ name }) => [name, name]),
    ]);
    form.update();
  }
  return { element: form.element, update };
}

function summary({ kind, result }) {
  const link = (label, href) =>
    h("a", { class: "button", href, onclick: () => choose(`${kind}s`, result.id) }, label);
  const took = ["Time", seconds(result.seconds)];
  if (!records[`${kind}s`].some(({ id }) => id === result.id))
    return note("It has since been deleted.");
  if (kind === "descriptor") {
    const size = [
      ["Members", result.members],
      ["Codes", number(result.bins)],
    ];
    return row(
      facts([...size, took]),
      together(link("Explore it", "#explore"), link("Try it", "#try")),
    );
  }
  const { estimate, low, high, balanced_accuracy: balanced, baseline, ...rest } = result.accuracy ?? {};
  const share = (value) => (value == null ? null : percent(value));
  const { forest, trees, grid, augmentation } = result.choice ?? {};
  const figures = facts([
    [
      "Expected accuracy",
      estimate == null ? null : `${percent(estimate)} (${percent(low)} to ${percent(high)})`,
    ],
    ["Balanced", share(balanced)],
    ["By guessing", share(baseline)],
    ["Specimens tested", rest.specimens || null],
    ["Classes", result.classes.length],
    ["Forest", forest],
    ["Trees", trees],
    ["Grid", grid],
    ["Augmentation", augmentation],
    took,
  ]);
  const recall = Object.entries(rest.recall ?? {}).map(([name, value]) => [
    name,
    share(value) ?? "unproven",
  ]);
  return [
    row(figures, link("Try it", "#try")),
    rest.reason && note(rest.reason),
    recall.length > 0 &&
      h("details", {}, h("summary", {}, "Recall of each class"), table(["Class", "Recall"], recall)),
  ];
}
