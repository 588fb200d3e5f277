/** The views without charts: the welcome, the token form and a failure. */

import { sentence } from "../format.js";
import { askToDelete } from "../panels/dialogs.js";
import { client, server } from "../server.js";
import { announce, append } from "../template.js";

export function showWelcome(view) {
  const token = client.token ? ` -H "Authorization: Bearer $PHASEWATCH_TOKEN"` : "";
  const post = (path, json) => `curl ${client.url(path)}${token} \\\n  --json '${json}'`;
  append(view, "welcome").example.textContent = [
    post("/v1/sessions", '{"id": "first"}'),
    post("/v1/sessions/first/samples", "[0.42, 0.38, 0.4]"),
  ].join("\n");
}

export function showTokenForm(view) {
  const parts = append(view, "token");
  const refusal =
    server.error.status === 403
      ? "That token may only send readings. This page needs the server's own."
      : "The server refused that token.";
  announce(parts.refused, client.token ? refusal : "", "error");
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    server.useToken(parts.token.value.trim());
  };
  parts.token.focus();
}

/** Explains an error. If it is that session `id` is damaged, deleting it is the way out. */
export function showFailure(view, title, error, id) {
  const parts = append(view, "failure");
  parts.title.textContent = title;
  parts.text.textContent = sentence(error.message);
  parts.remove.hidden = !id || error.code !== "session_damaged";
  parts.remove.onclick = () => askToDelete(id);
}
