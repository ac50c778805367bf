// A member's tests, to walk through. A path is one answer a level, and its bits are the code.

import { button, count, h, note, replace, svg, table } from "../dom.js";
import { row, together } from "./fields.js";
import { describeTest, drawTest } from "./patch.js";

const LEVELS_SHOWN = 4;
const SPLITS_SHOWN = 100;

const toBits = (value, length) =>
  Array.from({ length }, (_, at) => Math.floor(value / 2 ** (length - 1 - at)) % 2);
const toNumber = (bits) => bits.reduce((value, bit) => 2 * value + bit, 0);

/** Gives {element, showCode}. `oncode` hears of each code that the user walks to. */
export function testsOf(member, oncode) {
  if (member.tests) return patchTests(member, oncode);
  const element = member.leaves
    ? vectorSplits(member)
    : note(`A local feature's code is the nearest of ${count(member.centers.length, "centre")}.`);
  return { element, showCode() {} };
}

function vectorSplits({ leaves, dimensions, thresholds }) {
  const rows = leaves
    .slice(0, SPLITS_SHOWN)
    .map((leaf, at) => [
      `leaf ${leaf}`,
      `x[${dimensions[at]}] ≥ ${thresholds[at]}`,
      `leaf ${at + 1}`,
    ]);
  return [
    note(
      `This tree asks about a local feature x, not about pixels. Its first ${count(rows.length, "split")}:`,
    ),
    table(["From", "If", "To"], rows),
  ];
}

function patchTests(member, oncode) {
  const { tests, depth, support } = member;
  const isTree = member.structure === "tree";
  const isMapped = Boolean(member.mapping ?? member.table ?? member.codebook);
  const levels = Math.min(LEVELS_SHOWN, depth);
  const element = h("div");
  let path = toBits(0, depth);
  let top = 0;

  const testAfter = (answers) =>
    tests[isTree ? 2 ** answers.length - 1 + toNumber(answers) : answers.length];

  function walk(newPath) {
    path = newPath;
    draw();
    if (!isMapped) oncode(toNumber(path));
  }

  function node(answers) {
    const test = testAfter(answers);
    return button(
      drawTest(test, support),
      () => walk([...answers, ...path.slice(answers.length)]),
      {
        class: "node",
        "data-key": `node ${answers.join("")}`,
        "aria-label": `${answers.length ? `After ${answers.join(" ")}` : "First test"}: ${describeTest(test)}`,
        "aria-pressed": String(answers.every((bit, at) => bit === path[at])),
      },
    );
  }

  function branches(level) {
    const width = 2 ** level;
    const taken = toNumber(path.slice(top, top + level));
    const branch = (child) => {
      const from = 2 * (child >> 1) + 1;
      const d = `M${from} 0C${from} .6 ${child + 0.5} .4 ${child + 0.5} 1`;
      return svg("path", { d, class: child === taken && "taken" });
    };
    const attributes = {
      class: "branches",
      viewBox: `0 0 ${width} 1`,
      preserveAspectRatio: "none",
    };
    return svg(
      "svg",
      attributes,
      Array.from({ length: width }, (_, child) => branch(child)),
    );
  }

  function tree() {
    const tier = (level) => {
      const below = Array.from({ length: 2 ** level }, (_, place) => toBits(place, level));
      const nodes = below.map((answers) => node([...path.slice(0, top), ...answers]));
      return [level > 0 && branches(level), h("div", { class: "tier" }, nodes)];
    };
    const move = (label, to) => {
      const target = Math.max(0, Math.min(to, depth - levels));
      const attributes = { "data-key": label, "aria-disabled": String(target === top) };
      return button(label, () => ((top = target), draw()), attributes);
    };
    const range = `Levels ${top + 1} to ${top + levels} of ${depth}. Left is no, and right is yes.`;
    return [
      h(
        "div",
        { class: "tree" },
        Array.from({ length: levels }, (_, level) => tier(level)),
      ),
      row(note(range), depth > levels && together(move("Up", top - 1), move("Deeper", top + 1))),
    ];
  }

  function step(bit, level) {
    const test = testAfter(path.slice(0, level));
    const flip = button(bit ? "1 yes" : "0 no", () => walk(path.with(level, 1 - bit)), {
      "data-key": `answer ${level}`,
      "aria-label": `Answer ${level + 1}`,
      "aria-pressed": String(bit === 1),
    });
    const threshold = test.threshold
      ? h("small", {}, `≥ ${Number(test.threshold.toPrecision(4))}`)
      : null;
    return h("li", {}, drawTest(test, support), threshold, (isTree || !isMapped) && flip);
  }

  function draw() {
    const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
    replace(
      element,
      note(
        "Each test asks whether ",
        h("b", { class: "plus" }, "orange"),
        " minus ",
        h("b", { class: "minus" }, "blue"),
        " reaches its threshold. ",
        isTree ? "Each answer picks the next test." : "A fern asks the same tests of every patch.",
        isMapped && " A table then turns the answers into a code.",
      ),
      isTree && tree(),
      h("h3", {}, isMapped ? "The tests in order" : `The way to code ${toNumber(path)}`),
      h("ol", { class: isTree ? "path" : "path fern" }, path.map(step)),
    );
    if (focused) element.querySelector(`[data-key="${focused}"]`)?.focus();
  }

  function showCode(code) {
    if (isMapped || code === toNumber(path)) return;
    path = toBits(code, depth);
    draw();
  }

  draw();
  return { element, showCode };
}
