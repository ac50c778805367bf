// Calls to the public API. A request is {method, path, query} and at most one body:
// `json`, `image` ({blob, name or url}), or `files` ({blob, name} each) with `fields`.

const KEY = "fernery-api-key";
// Empty, unless a proxy serves the page under a sub-path.
const PREFIX = new URL("..", import.meta.url).pathname.slice(0, -1);
let asking = null;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** A template tag that keeps each value within its own path segment. */
export const route = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

export function urlOf({ path, query = {} }) {
  const isFromService = path.startsWith(`${PREFIX}/v1/`); // its links have the prefix already
  const url = new URL(isFromService ? path : PREFIX + path, location.origin);
  for (const [name, value] of Object.entries(query)) {
    if (value != null) url.searchParams.set(name, value);
  }
  return url.href;
}

/**
 * JSON or, if the request names an `output` file, a Blob with a `header(name)` method.
 * A refusal throws, with its `code`.
 */
export async function send(request, options = {}) {
  const key = sessionStorage.getItem(KEY);
  const reply = await exchange(request, key, options);
  const { status, response } = reply;
  if (status === 401) {
    if (sessionStorage.getItem(KEY) === key) await (asking ??= askForKey(key !== null));
    return send(request, options);
  }
  if (status === 204) return null;
  if (status < 300 && request.output) {
    return Object.assign(response, { header: (name) => reply.getResponseHeader(name) });
  }
  const text = await response.text();
  options.signal?.throwIfAborted();
  if (status < 300) return JSON.parse(text);
  const problem = response.type.includes("json") ? JSON.parse(text) : {};
  const message = problem.detail ?? `The service answered with status ${status}.`;
  throw Object.assign(new Error(message), { code: problem.code });
}

export async function everything(path) {
  const items = [];
  let cursor;
  do {
    const page = await send({ path, query: { cursor } });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

// XMLHttpRequest, because fetch cannot report the progress of an upload.
function exchange(request, key, { signal, onprogress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const call = new XMLHttpRequest();
    call.open(request.method ?? "GET", urlOf(request));
    call.responseType = "blob";
    if (key) call.setRequestHeader("Authorization", `Bearer ${key}`);
    if (request.json) call.setRequestHeader("Content-Type", "application/json");
    if (onprogress) call.upload.onprogress = (event) => onprogress(event.loaded / event.total);
    call.onload = () => resolve(call);
    call.onabort = () => reject(signal.reason);
    call.onerror = () => reject(new Error("The service cannot be reached. Is it still running?"));
    signal?.addEventListener("abort", () => call.abort());
    call.send(bodyOf(request));
  });
}

function bodyOf({ json, image, files, fields = {} }) {
  if (!files) return json ? JSON.stringify(json) : image?.blob;
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  for (const { blob, name } of files) form.append("files", blob, name);
  return form;
}

async function askForKey(wasRefused) {
  const dialog = document.getElementById("key");
  dialog.querySelector(".error").hidden = !wasRefused;
  dialog.querySelector("form").reset();
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  asking = null;
  if (!dialog.returnValue) throw new Error("This service needs its API key.");
  sessionStorage.setItem(KEY, dialog.querySelector("input").value.trim());
}
