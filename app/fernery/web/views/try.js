// One image through a descriptor and a classifier.

import { route } from "../api.js";
import {
  button,
  card,
  h,
  note,
  percent,
  picture,
  replace,
  table,
  view,
  whenChanged,
} from "../dom.js";
import { action } from "../parts/action.js";
import { dropZone, fileButton } from "../parts/drop.js";
import { deleteButton, field, integer, picker, row } from "../parts/fields.js";
import { histogram, sharesOf } from "../parts/histogram.js";
import { chosen } from "../registry.js";

const SAMPLES_A_CLASS = 2;
const SCORES_SHOWN = 6;

/** A card that shows the answer to one request, or why there is none. */
function panel(title) {
  const body = h("div", { class: "answer" });
  const outcome = action();
  return {
    element: card(title, body, outcome.element),
    show: (work) => (
      replace(body),
      outcome.run(async ({ call }) => replace(body, await work(call)))
    ),
    say: (...words) => (outcome.clear(), replace(body, note(words))),
  };
}

export function tryView() {
  const pickers = [picker("descriptors", "Descriptor"), picker("classifiers", "Classifier")];
  const [original, codes, evidence, counts, prediction] = [
    "Image",
    "Code map",
    "Evidence",
    "Histogram",
    "Prediction",
  ].map(panel);
  const deleting = action();
  const remove = deleteButton("classifiers", deleting, "Delete classifier");
  const frame = integer("frame", 0, 0, null, {
    onchange: () => frame.reportValidity() && use(image, true),
  });
  const frameField = Object.assign(field("Page", frame), { hidden: true });
  const results = h(
    "div",
    { hidden: true },
    h("div", { class: "thirds" }, original.element, codes.element, evidence.element),
    h("div", { class: "wide-narrow" }, counts.element, prediction.element),
  );
  let image = null;
  let turn = 0;

  const request = (path, query, output) => {
    const page = frameField.hidden ? null : frame.value;
    return { method: "POST", path, query: { ...query, frame: page }, image, output };
  };

  function use(newImage, hasPages = false) {
    if (newImage !== image) frame.value = 0;
    image = newImage;
    turn++;
    frameField.hidden = !hasPages;
    results.hidden = false;
    original.show(async (call) => {
      try {
        const blob = await call(request("/v1/previews", { size: 768 }, "image.png"));
        return [picture(blob, image.name), note(image.name)];
      } catch (failure) {
        if (failure.code === "frame_required") use(image, true);
        throw failure;
      }
    });
    update();
  }

  function encode() {
    const path = route`/v1/descriptors/${chosen("descriptors").name}`;
    const whose = chosen("descriptors").members > 1 ? " This is the first member." : "";
    codes.show(async (call) => [
      picture(
        await call(request(`${path}/codes`, { format: "preview" }, "codes.png")),
        "Code map",
        { class: "crisp" },
      ),
      note(`One colour for each code.${whose}`),
    ]);
    counts.show(async (call) => [
      histogram(sharesOf(await call(request(`${path}/histograms`)), 0)),
      note(`How often each code occurs: the image as a vector.${whose}`),
    ]);
  }

  function classify() {
    if (!chosen("classifiers")) {
      evidence.say("With a classifier, this shows which pixels argued for a class.");
      return prediction.say(
        "There is no classifier yet. ",
        h("a", { href: "#learn" }, "Learn one."),
      );
    }
    const path = route`/v1/classifiers/${chosen("classifiers").name}`;
    const explain = (label) =>
      evidence.show(async (call) => [
        picture(
          await call(request(`${path}/evidence`, { format: "png", label }, "evidence.png")),
          "Evidence overlay",
        ),
        note("Red argues for ", h("b", {}, label ?? "the best class"), ", and blue against."),
      ]);
    evidence.say();
    prediction.show(async (call) => {
      const [answer] = (await call(request(`${path}/predictions`))).predictions;
      explain(answer.label);
      return verdict(answer, explain);
    });
  }

  const steps = [
    whenChanged(
      () => [turn, chosen("descriptors").id],
      () => image && encode(),
    ),
    whenChanged(
      () => [turn, chosen("classifiers")?.id],
      () => image && classify(),
    ),
  ];

  function update() {
    remove.hidden = !chosen("classifiers");
    for (const part of pickers) part.update();
    for (const step of steps) step();
  }

  const element = view(
    "Try an image",
    "See its codes, its histogram, its label and the pixels that decided it.",
    row(
      pickers.map((part) => part.element),
      remove,
      frameField,
    ),
    deleting.element,
    imageChooser(use),
    results,
  );
  return { element, update };
}

function imageChooser(use) {
  const samples = h("div", { class: "thumbnails" });
  const outcome = action();
  const take = (pending) =>
    outcome.run(async () => {
      const files = await pending;
      if (files.length !== 1) throw new Error("Drop one image at a time.");
      use(files[0]);
    });
  outcome.run(async ({ quietly }) => {
    const { items } = await quietly({ path: "/v1/samples" });
    const byClass = Object.groupBy(
      items.filter(({ split }) => split === "test"),
      ({ label }) => label,
    );
    const offer = async ({ url }) => {
      const image = {
        url,
        name: url.split("/").pop(),
        blob: await quietly({ path: url, output: "sample.png" }),
      };
      return button(picture(image.blob, image.name), () => use(image), { class: "sample" });
    };
    const some = Object.values(byClass).flatMap((list) => list.slice(0, SAMPLES_A_CLASS));
    replace(samples, await Promise.all(some.map(offer)));
  });
  const zone = dropZone(
    take,
    row(
      h("strong", {}, "Drop an image here"),
      fileButton("Choose an image", take),
      note("or take a sample"),
      samples,
    ),
  );
  return [zone, outcome.element];
}

function verdict({ label, scores, familiarity, familiar, neighbors }, explain) {
  const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  const [highest, lowest] = [ranked[0][1], ranked.at(-1)[1]];
  const score = ([name, value]) => {
    const bar = h("span", { class: "bar" });
    bar.style.width = `${4 + (96 * (value - lowest)) / (highest - lowest || 1)}%`;
    const parts = [h("span", {}, name), h("span", {}, bar), h("span", {}, value.toFixed(2))];
    return button(parts, () => explain(name), {
      class: "score",
      title: "Show the evidence for this class",
    });
  };
  return [
    h(
      "p",
      { class: familiar ? "verdict" : "verdict unfamiliar", role: "status" },
      familiar && label !== null ? label : "Unfamiliar",
    ),
    !familiar &&
      note(`It is unlike the images that the classifier learned from. The nearest class is ${ranked[0][0]}.`),
    note(`Familiarity ${percent(familiarity)}. Pick a class for its evidence.`),
    ranked.slice(0, SCORES_SHOWN).map(score),
    neighbors.length > 0 &&
      table(
        ["Nearest image", "Label"],
        neighbors.map((near) => [near.file, near.label]),
      ),
  ];
}
