// The shell line that makes the same request. The API key itself is never shown.

import { hasKey, urlOf } from "./api.js";

const word = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

// Inside -F, curl has quoting rules of its own.
const formFile = (name) =>
  word(`files=@${/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`}`);

export function curlLine(request) {
  const { method, json, image, files, fields = {}, output } = request;
  const words = ["curl"];
  if (method && !(json || image || files)) words.push("-X", method);
  words.push(word(urlOf(request)));
  if (hasKey()) words.push('-H "Authorization: Bearer $FERNERY_API_KEY"');
  if (json) words.push("-H 'Content-Type: application/json' -d", word(JSON.stringify(json)));
  if (image) {
    const sample = image.url && `@<(${curlLine({ path: image.url }).replace("curl", "curl -s")})`;
    words.push("--data-binary", sample ?? word(`@./${image.name}`));
  }
  for (const [name, value] of Object.entries(fields)) {
    words.push("--form-string", word(`${name}=${value}`));
  }
  if (files?.some(({ name }) => name.includes("/"))) {
    const tops = new Set(files.map(({ name }) => word(`./${name.split("/")[0]}`)));
    words.unshift("tar -cf -", ...tops, "|");
    words.push("-F files=@-");
  } else if (files) {
    words.push(files.map(({ name }) => `-F ${formFile(name)}`).join(" "));
  }
  if (output) words.push("-o", word(output));
  return words.join(" ");
}
