// Jobs as they run: progress, a way to cancel, and how each ended.

import { route, send } from "../api.js";
import { button, h, replace } from "../dom.js";
import { action } from "./action.js";

const POLL_MS = 250;
const RETRY_MS = 2000;
const EARLIER_JOBS = 3;

const isActive = ({ status }) => status === "queued" || status === "running";

/**
 * `title(job)` names a job, and `summary(job)` presents its result. `onsuccess(job)` is called for
 * a job that succeeds while it is watched.
 */
export function jobList(kinds, { title, summary, onsuccess }) {
  const list = h("ul", { class: "jobs" });
  const earlier = action();
  const shown = new Set();
  const itemOf = (job) => jobItem(job, title(job), summary, onsuccess);

  function add(job) {
    shown.add(job.id);
    list.prepend(itemOf(job));
    list.firstChild.scrollIntoView({ block: "nearest" });
  }

  earlier.run(async ({ quietly }) => {
    const jobs = (await quietly({ path: "/v1/jobs" })).items.filter((j) => kinds.includes(j.kind));
    const recent = jobs.filter((job, age) => age < EARLIER_JOBS || isActive(job));
    // A list leaves out large results.
    const withResult = (job) =>
      job.status === "succeeded" && !job.result ? quietly({ path: route`/v1/jobs/${job.id}` }) : job;
    const whole = await Promise.all(recent.map(withResult));
    list.append(...whole.filter(({ id }) => !shown.has(id)).map(itemOf));
  });
  return { element: h("div", {}, list, earlier.element), add };
}

function jobItem(job, title, summary, onsuccess) {
  const status = h("span", { role: "status" });
  const bar = h("progress", { max: 1, "aria-label": `Progress of ${title}` });
  const detail = h("div", { class: "detail" });
  const cancelling = action();
  const path = route`/v1/jobs/${job.id}`;
  const cancel = button("Cancel", () =>
    cancelling.run(({ call }) => call({ method: "POST", path: `${path}/cancel` })),
  );
  const say = (text) => replace(detail, h("p", { class: "error", role: "alert" }, text));

  function draw() {
    if (status.textContent !== job.status) replace(status, job.status);
    status.className = `badge ${job.status}`;
    bar.hidden = cancel.hidden = !isActive(job);
    bar.value = job.progress;
    if (job.status === "failed") say(job.error.detail);
    else if (job.status === "succeeded") replace(detail, summary(job));
    else replace(detail, job.status === "running" && h("p", { class: "quiet" }, job.stage));
  }

  async function follow() {
    let pause = POLL_MS;
    while (isActive(job)) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      try {
        job = await send({ path });
        if (job.status === "succeeded") await onsuccess(job);
        pause = POLL_MS;
        draw();
      } catch (failure) {
        say(failure.message);
        if (failure.code === "not_found") return;
        pause = RETRY_MS; // a job outlives a restart of the service
      }
    }
  }

  draw();
  follow();
  const head = h("div", { class: "head" }, h("strong", {}, title), status, cancel);
  return h("li", { class: "card" }, head, bar, detail, cancelling.element);
}
