// Shows the view that the address names, and keeps it in step with the registry.

import { h } from "./dom.js";
import { action } from "./parts/action.js";
import { onChange, reload } from "./registry.js";
import { compareView } from "./views/compare.js";
import { exploreView } from "./views/explore.js";
import { imagesView } from "./views/images.js";
import { learnView } from "./views/learn.js";
import { tryView } from "./views/try.js";

// A view is {element, update}. It is built when first shown, and then keeps its state.
const BUILDERS = new Map([
  ["#images", imagesView],
  ["#learn", learnView],
  ["#explore", exploreView],
  ["#try", tryView],
  ["#compare", compareView],
]);
const views = new Map();
const main = document.querySelector("main");

function show() {
  const hash = BUILDERS.has(location.hash) ? location.hash : "#images";
  if (!views.has(hash)) {
    views.set(hash, BUILDERS.get(hash)());
    main.append(views.get(hash).element);
  }
  for (const [key, view] of views) view.element.hidden = key !== hash;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === hash ? "page" : null;
  }
  views.get(hash).update();
  return views.get(hash).element;
}

function start() {
  onChange(show);
  addEventListener("hashchange", () => {
    show().querySelector("h1").focus();
    reload().catch(() => {}); // if the service is away, the next action says so
  });
  show();
}

// A file dropped beside a drop zone would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

const loading = action();
const retry = h("button", { hidden: true, onclick: () => location.reload() }, "Try again");
main.append(loading.element, retry);
if (await loading.run(reload)) start();
else retry.hidden = false;
