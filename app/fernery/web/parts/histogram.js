// A member's histogram, in the colours that its codes have in a code map.

import { h, number, percent, svg } from "../dom.js";

const MOST_BARS = 256;

/** As the service colours a code map's preview. */
export function codeColour(code, bins) {
  const shade = Math.floor((code * 256) / 2 ** Math.ceil(Math.log2(bins)));
  return `hsl(${((shade >> 3) / 38) * 360} 70% ${25 + 7.5 * (shade & 7)}%)`;
}

/** One member's share of each code, over all the images of a reply. */
export function sharesOf({ histograms, layout }, member) {
  const { offset, bins } = layout.parts.find((part) => part.member === member);
  const mean = (code) =>
    histograms.reduce((sum, row) => sum + row[offset + code], 0) / histograms.length;
  return Array.from({ length: bins }, (_, code) => mean(code));
}

/** Where there are too many codes for a bar each, neighbours share one. */
export function histogram(shares, onpick) {
  const width = Math.ceil(shares.length / MOST_BARS);
  const bars = Array.from({ length: Math.ceil(shares.length / width) }, (_, bar) =>
    shares.slice(bar * width, (bar + 1) * width).reduce((sum, share) => sum + share),
  );
  const tallest = Math.max(...bars);
  const drawBar = (share, x) => {
    const code = x * width;
    const last = Math.min(code + width, shares.length) - 1;
    const height = share / (tallest || 1);
    return svg(
      "g",
      { onclick: () => onpick?.(code) },
      svg(
        "title",
        {},
        `${width > 1 ? `Codes ${code} to ${last}` : `Code ${code}`}: ${percent(share)}`,
      ),
      svg("rect", { class: "slot", x, width: 1, height: 1 }),
      svg("rect", {
        x: x + 0.08,
        y: 1 - height,
        width: 0.84,
        height,
        fill: codeColour(code, shares.length),
      }),
    );
  };
  const chart = svg(
    "svg",
    {
      viewBox: `0 0 ${bars.length} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Histogram of ${number(shares.length)} codes`,
    },
    bars.map(drawBar),
  );
  const ends = ["code 0", `tallest bar ${percent(tallest)}`, number(shares.length - 1)];
  const axis = h(
    "div",
    { class: "axis" },
    ends.map((text) => h("span", {}, text)),
  );
  return h("div", { class: onpick ? "histogram pickable" : "histogram" }, chart, axis);
}
