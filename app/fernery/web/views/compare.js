// Scoring descriptors against each other on the same splits.

import { route } from "../api.js";
import {
  button,
  card,
  count,
  h,
  note,
  number,
  percent,
  picture,
  replace,
  table,
  view,
  whenChanged,
} from "../dom.js";
import { action } from "../parts/action.js";
import { field, integer, picker, row, select, setOptions, tick } from "../parts/fields.js";
import { jobList } from "../parts/jobs.js";
import { chosen, records } from "../registry.js";

const METHODS = {
  "nn-l1": "Nearest, L1",
  "nn-chi2": "Nearest, chi-square",
  svm: "Linear SVM",
  lda: "LDA",
  ridge: "Ridge",
};
const PROTOCOLS = {
  "": "Automatic",
  kfold: "k-fold",
  random: "Random splits",
  groups: "Leave a group out",
};
const GRIDS = { "1x1": "1 × 1", "2x2": "2 × 2", "4x4": "4 × 4", "6x6": "6 × 6" };
const FIRST_TICKED = ["lbp-8-2", "natural-7x7-d8"];
const DEPTHS = [2, 4, 6, 8];

export function compareView() {
  const datasets = picker("datasets", "Dataset");
  const testSet = select("test", {});
  const ticks = h("div", { class: "ticks" });
  const submit = h("button", { class: "primary" }, "Compare");
  const outcome = action();
  const results = h("div");
  const showResult = (job) => replace(results, resultCards(job));
  const jobs = jobList(["evaluation"], {
    title: ({ request }) =>
      `${count(request.descriptors.length, "descriptor")} on ${datasetName(request.dataset)}`,
    summary: (job) =>
      row(
        note(winner(job.result)),
        button("Show", () => showResult(job).scrollIntoView()),
      ),
    onsuccess: showResult,
  });
  const form = h(
    "form",
    {},
    h(
      "div",
      { class: "fields" },
      datasets.element,
      field("Test set", testSet),
      field("Protocol", select("protocol", PROTOCOLS)),
      field("Method", select("method", METHODS)),
      field("Grid", select("grid", GRIDS)),
      field("Repeats", integer("repeats", 1, 1, 1000)),
    ),
    h("fieldset", {}, h("legend", {}, "Descriptors"), ticks),
    row(tick("depths", `Also learn trees of depth ${DEPTHS.join(", ")}`), submit),
  );

  function request() {
    const data = new FormData(form);
    const { test, protocol, method, grid, repeats, depths } = Object.fromEntries(data);
    const json = {
      dataset: chosen("datasets").name,
      descriptors: [
        ...data.getAll("descriptor"),
        ...(depths ? DEPTHS.map((depth) => ({ depth })) : []),
      ],
      method,
      ...(test && { test_dataset: test }),
      ...(protocol && { protocol }),
      ...(grid !== "1x1" && { grid }),
      repeats: Number(repeats),
    };
    return { method: "POST", path: "/v1/evaluations", json };
  }

  // The user's own descriptors come first, and start ticked when they are new and current.
  const drawTicks = whenChanged(
    () => records.descriptors.map(({ id }) => id),
    () => {
      const before = ticks.children.length ? new FormData(form).getAll("descriptor") : FIRST_TICKED;
      const ticked = new Set([...before, chosen("descriptors").name]);
      const ownFirst = records.descriptors.toSorted((a, b) => a.read_only - b.read_only);
      replace(
        ticks,
        ownFirst.map(({ name }) =>
          tick("descriptor", name, { value: name, checked: ticked.has(name) }),
        ),
      );
    },
  );

  function announce() {
    submit.disabled = !chosen("datasets");
    if (chosen("datasets")) outcome.announce(request());
  }

  function update() {
    datasets.update();
    drawTicks();
    const others = records.datasets.filter((dataset) => dataset !== chosen("datasets"));
    setOptions(testSet, [["", "Held out"], ...others.map(({ name }) => [name, name])]);
    announce();
  }

  form.addEventListener("input", announce);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    outcome.run(async ({ call }) => jobs.add(await call(request())));
  });
  const element = view(
    "Compare descriptors",
    "Each is scored on the same splits of a labelled dataset, and never learns from a test image.",
    card("What to compare", form, outcome.element),
    jobs.element,
    results,
  );
  return { element, update };
}

const datasetName = (ref) => records.datasets.find(({ id }) => id === ref)?.name ?? ref;

function winner({ descriptors }) {
  const best = Math.max(...descriptors.map(({ accuracy }) => accuracy.mean));
  const names = descriptors
    .filter(({ accuracy }) => accuracy.mean === best)
    .map(({ name }) => name);
  const { baseline, reason } = descriptors[0].estimate ?? {};
  const guessing = baseline == null ? "" : ` Always guessing gives ${percent(baseline)}.`;
  return `Highest accuracy ${percent(best)}: ${names.join(", ")}.${guessing} ${reason ?? ""}`.trim();
}

function resultCards({ id, result: { descriptors } }) {
  const figures = ({
    name,
    accuracy,
    estimate,
    mean_average_precision: precision,
    length,
    encode_ms: time,
  }) => [
    name,
    `${percent(accuracy.mean)} ± ${(100 * accuracy.std).toFixed(1)}`,
    `${percent(accuracy.min)} to ${percent(accuracy.max)}`,
    estimate?.estimate == null ? "" : `${percent(estimate.low)} to ${percent(estimate.high)}`,
    estimate?.estimate == null ? "" : percent(estimate.balanced_accuracy),
    percent(precision.mean),
    number(length),
    `${time.toFixed(2)} ms`,
  ];

  function plotCard(title, kind, ...controls) {
    const frame = h("div", { class: "plot" });
    const outcome = action();
    const draw = (descriptor) =>
      outcome.run(async ({ call }) => {
        const path = route`/v1/evaluations/${id}/plots/${kind}`;
        replace(
          frame,
          picture(await call({ path, query: { descriptor }, output: `${kind}.png` }), title),
        );
      });
    draw();
    return { element: card(title, controls, frame, outcome.element), draw };
  }

  const whose = select(
    "whose",
    { ...descriptors.map(({ name }) => name) },
    { onchange: () => confusion.draw(whose.value) },
  );
  const confusion = plotCard("Confusion matrix", "confusion", row(field("Of", whose)));
  const depths = new Set(
    descriptors.map(({ spec }) => spec?.kind === "patch" && spec.depth).filter(Boolean),
  );
  return [
    card(
      "Results",
      table(
        ["Descriptor", "Accuracy", "Range", "95% interval", "Balanced", "mAP", "Values", "Encoding"],
        descriptors.map(figures),
      ),
    ),
    h("div", { class: "halves" }, plotCard("Accuracy", "accuracy").element, confusion.element),
    depths.size > 1 && plotCard("Accuracy against depth", "depth").element,
  ];
}
