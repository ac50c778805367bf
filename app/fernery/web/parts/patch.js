// One binary test, drawn on its patch: pixels that are added in orange, and subtracted in blue.

import { svg } from "../dom.js";

const CHANNELS = "RGB";

const tapsOf = ({ a, b, taps, weights }) =>
  (taps ?? [a, b]).map((position, index) => ({ position, weight: (weights ?? [1, -1])[index] }));

const pixel = ([row, column, channel]) => `${CHANNELS[channel] ?? ""}[${row}, ${column}]`;

export function describeTest(test) {
  const sum = test.a
    ? `${pixel(test.a)} − ${pixel(test.b)}`
    : `A weighted sum of ${test.taps.length} pixels`;
  return `${sum} ≥ ${Number((test.threshold ?? 0).toPrecision(4))}`;
}

export function drawTest(test, [rows, columns]) {
  const taps = tapsOf(test).filter(({ weight }) => weight !== 0);
  const heaviest = Math.max(...taps.map(({ weight }) => Math.abs(weight)));
  const lines = [
    ...Array.from({ length: rows - 1 }, (_, row) => `M0 ${row + 1}H${columns}`),
    ...Array.from({ length: columns - 1 }, (_, column) => `M${column + 1} 0V${rows}`),
  ];
  const centre = ([row, column]) => `${column + 0.5} ${row + 0.5}`;
  const cell = ({ position: [y, x], weight }) => {
    const opacity = 0.1 + (0.9 * Math.abs(weight)) / heaviest;
    return svg("rect", {
      class: weight > 0 ? "plus" : "minus",
      x,
      y,
      width: 1,
      height: 1,
      opacity,
    });
  };
  const letter = ({ position: [row, column, channel] }) =>
    channel != null && svg("text", { x: column + 0.5, y: row + 0.78 }, CHANNELS[channel]);
  return svg(
    "svg",
    {
      class: "patch",
      viewBox: `0 0 ${columns} ${rows}`,
      role: "img",
      "aria-label": describeTest(test),
    },
    svg("title", {}, describeTest(test)),
    svg("path", { class: "grid", d: lines.join("") }),
    test.a && svg("path", { class: "link", d: `M${centre(test.a)}L${centre(test.b)}` }),
    taps.map(cell),
    taps.length <= 3 && taps.map(letter),
  );
}
