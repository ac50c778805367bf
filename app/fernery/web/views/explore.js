// Looking inside a descriptor: its tests, its use of codes, and what a code looks like.

import { route } from "../api.js";
import {
  button,
  card,
  count,
  facts,
  h,
  note,
  number,
  percent,
  replace,
  seconds,
  view,
  whenChanged,
} from "../dom.js";
import { action } from "../parts/action.js";
import { deleteButton, field, integer, picker, row, together } from "../parts/fields.js";
import { histogram, sharesOf } from "../parts/histogram.js";
import { testsOf } from "../parts/tests.js";
import { chosen, records } from "../registry.js";

const IMAGES_COUNTED = 12;
const MOST_VALUES = 2e6; // in one reply
const TYPICAL_PATCHES = 15;

export function exploreView() {
  const descriptors = picker("descriptors", "Descriptor");
  const managing = action();
  const loading = action();
  const remove = deleteButton("descriptors", managing);
  const member = integer("member", 0, 0, 0);
  const memberField = field("Member", member);
  const body = h("div");

  const exportFile = () =>
    managing.run(async ({ call }) => {
      const { name } = chosen("descriptors");
      const blob = await call({
        path: route`/v1/descriptors/${name}/export`,
        output: `./${name}.json`,
      });
      h("a", { href: URL.createObjectURL(blob), download: `${name}.json` }).click();
    });

  function load() {
    const record = chosen("descriptors");
    remove.hidden = record.read_only;
    memberField.hidden = record.members === 1;
    Object.assign(member, { value: 0, max: record.members - 1, onchange: null });
    replace(body);
    loading.run(async ({ quietly }) => {
      const { members } = await quietly({ path: route`/v1/descriptors/${record.id}/export` });
      let counted;
      const counts = (quietly) => (counted ??= countCodes(record, quietly));
      member.onchange = () => {
        const index = member.valueAsNumber;
        if (member.reportValidity())
          replace(body, memberPanels(record, index, members[index], counts));
      };
      member.onchange();
    });
  }

  const draw = whenChanged(() => chosen("descriptors").id, load);
  const element = view(
    "Explore a descriptor",
    "It asks a few yes-or-no questions of every patch. The answers are the patch's code.",
    row(descriptors.element, memberField, together(button("Export", exportFile), remove)),
    managing.element,
    loading.element,
    body,
  );
  return { element, update: () => (descriptors.update(), draw()) };
}

function memberPanels(record, index, member, counts) {
  const code = integer("code", 0, 0, null, {
    onchange: () => code.reportValidity() && pick(code.valueAsNumber),
  });
  const tiles = h("div", { class: "tiles" });
  const figures = h("div");
  const chart = h("div");
  const fetching = action();
  const counting = action();
  const tests = testsOf(member, pick);
  let picked = false;

  function pick(value) {
    picked = true;
    code.value = value;
    tests.showCode(value);
    fetching.run(async ({ call }) => {
      const path = route`/v1/descriptors/${record.name}/patches`;
      const query = { code: value, member: index || null, count: TYPICAL_PATCHES };
      replace(tiles);
      replace(tiles, await cutTiles(await call({ path, query, output: "patches.png" })));
    });
  }

  counting.run(async ({ quietly }) => {
    const { reply, caption } = await counts(quietly);
    const shares = sharesOf(reply, index);
    code.max = shares.length - 1;
    replace(figures, usageFacts(record.usage?.[index] ?? usageOf(shares)));
    replace(chart, histogram(shares, pick), note(`${caption} Pick a bar to see its code.`));
    if (!picked) pick(shares.reduce((best, share, at) => (share > shares[best] ? at : best), 0));
  });

  return h(
    "div",
    { class: "wide-narrow" },
    card("Tests", about(record, member), tests.element),
    h(
      "div",
      {},
      card("Use of codes", figures, chart, counting.element),
      card(
        "Typical patches",
        row(field("Code", code), note("The mean patch, then those most like it.")),
        tiles,
        fetching.element,
      ),
    ),
  );
}

const usageFacts = ({ evenness, used, codes, entropy_bits: bits }) =>
  facts([
    ["Evenness", percent(evenness)],
    ["Codes used", `${number(used)} of ${number(codes)}`],
    ["Entropy", `${bits.toFixed(2)} bits`],
  ]);

/** For a descriptor that learned from no images, and so has no record of its own. */
function usageOf(shares) {
  const used = shares.filter((share) => share > 0);
  const bits = used.reduce((sum, share) => sum - share * Math.log2(share), 0);
  const evenness = bits / Math.log2(Math.max(shares.length, 2));
  return { evenness, used: used.length, codes: shares.length, entropy_bits: bits };
}

const about = ({ spec, data, seconds: took }, member) =>
  facts([
    ["Structure", member.structure.replace("_", " ")],
    ["Patch", member.support?.join(" × ")],
    ["Depth", member.depth],
    ["Scale", member.scale],
    ["Objective", spec?.objective],
    ["Learned from", data?.images ? count(data.images, "image") : null],
    ["Time", seconds(took)],
  ]);

/** Histograms of some of the images that it learned from or, without them, of the samples. */
async function countCodes(record, quietly) {
  const dataset = records.datasets.find(({ id }) => id === record.data?.dataset_id);
  let requests;
  if (dataset) {
    const path = route`/v1/datasets/${dataset.id}/items`;
    const { items } = await quietly({ path, query: { limit: 1000 } });
    requests = items.map(({ id }) => ({ path: `${path}/${id}/preview`, query: { size: 1024 } }));
  } else {
    requests = (await quietly({ path: "/v1/samples" })).items.map(({ url }) => ({ path: url }));
  }
  const wanted = Math.max(1, Math.min(IMAGES_COUNTED, Math.floor(MOST_VALUES / record.bins)));
  const step = Math.ceil(requests.length / wanted);
  const fetchImage = async (request) => ({
    name: "image.png",
    blob: await quietly({ ...request, output: "image.png" }),
  });
  const files = await Promise.all(requests.filter((_, at) => at % step === 0).map(fetchImage));
  const reply = await quietly({
    method: "POST",
    path: route`/v1/descriptors/${record.id}/histograms`,
    files,
  });
  return {
    reply,
    caption: `Over ${count(files.length, "image")} of ${dataset?.name ?? "the samples"}.`,
  };
}

/** The service sends the patches side by side in one picture. */
async function cutTiles(blob) {
  const strip = await createImageBitmap(blob);
  const total = Number(blob.header("Fernery-Tiles"));
  const width = strip.width / total;
  return Array.from({ length: total }, (_, at) => {
    const label = at ? `Typical patch ${at}` : "Mean patch";
    const canvas = h("canvas", { width, height: strip.height, role: "img", "aria-label": label });
    canvas.getContext("2d").drawImage(strip, -at * width, 0);
    return canvas;
  });
}
