// The place where one action shows its curl line and, in words, what went wrong.

import { send } from "../api.js";
import { curlLine } from "../curl.js";
import { button, h, replace } from "../dom.js";

export function action() {
  const error = h("p", { class: "error", role: "alert", hidden: true });
  const lines = h("div");
  const element = h("div", { class: "action" }, error, lines);
  let running = new AbortController();

  const announce = (request) => replace(lines, curlBox(request));

  /**
   * Ends the previous run, so that a slow answer never replaces a newer one. `work` gets `call`,
   * which shows its request, and `quietly`, which does not. Resolves to whether it succeeded.
   */
  async function run(work) {
    running.abort();
    const { signal } = (running = new AbortController());
    const quietly = (request, options) => send(request, { ...options, signal });
    const call = (request, options) => (announce(request), quietly(request, options));
    error.hidden = true;
    element.ariaBusy = "true";
    try {
      await work({ call, quietly });
      return true;
    } catch (failure) {
      if (!signal.aborted) replace(error, failure.message).hidden = false;
      return false;
    } finally {
      if (!signal.aborted) element.ariaBusy = null;
    }
  }

  function clear() {
    replace(lines);
    return run(() => {});
  }

  return { element, run, announce, clear };
}

function curlBox(request) {
  const code = h(
    "code",
    { tabindex: 0, onfocus: () => code.classList.add("open") },
    curlLine(request),
  );
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code); // over plain HTTP there is no clipboard to write to
    await navigator.clipboard?.writeText(code.textContent);
    replace(copy, navigator.clipboard ? "Copied" : "Selected");
    setTimeout(() => replace(copy, "Copy"), 1500);
  });
  return h("div", { class: "curl" }, code, copy);
}
