/** Dialogs that ask before they change something, and the note that tells how a change went. */

import { go, overviewAddress } from "../addresses.js";
import { sentence } from "../format.js";
import { client, server } from "../server.js";
import { announce, append, labelOf, partsOf, write } from "../template.js";

const TOLD_FOR = 15_000; // ms
const FIELD = /^(?:monitor\.)?(\w+)(?= must |: )/; // with which a refusal begins

const note = partsOf(document.querySelector(".toast"));
let fading;
note.dismiss.onclick = () => (note.toast.hidden = true);

/** Shows news at the foot of the page, with a button for `undo`. An `error` stays until dismissed. */
export function tell(news, { undo, tone = "good" } = {}) {
  clearTimeout(fading);
  write(note.news, sentence(news.replace(FIELD, "$1")));
  note.toast.dataset.tone = tone;
  note.toast.hidden = false;
  note.undo.hidden = !undo;
  note.undo.onclick = undo;
  if (tone !== "error") fading = setTimeout(() => (note.toast.hidden = true), TOLD_FOR);
}

/**
 * Opens a dialog and returns its parts. Confirming runs `act`, and meanwhile the dialog says `busy`.
 * A call that has been sent cannot be taken back: if the dialog is closed, a note tells how it ends.
 */
export function ask(template, busy, act) {
  const { dialog, form, cancel, confirm, problem } = append(document.body, "dialog");
  const { content, dataset } = document.getElementById(template);
  form.prepend(content.cloneNode(true));
  confirm.className = dataset.style ?? "primary";
  const [parts, labels] = [partsOf(dialog), [dataset.cancel ?? "Cancel", dataset.confirm]];
  let sent;
  const setSent = (is) => {
    confirm.ariaDisabled = sent = is;
    [cancel.textContent, confirm.textContent] = is ? ["Close", busy] : labels;
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (sent) return;
    setSent(true);
    announce(problem, "");
    try {
      await act(dialog);
      if (!dialog.open) tell("The server has carried it out");
      setSent(false);
      dialog.close();
    } catch (error) {
      if (!dialog.open) tell(error.message, { tone: "error" });
      setSent(false);
      const named = (_, name) => labelOf(parts[name]) ?? name;
      announce(problem, sentence(error.message.replace(FIELD, named)), "error");
    }
  };
  cancel.onclick = () => dialog.close();
  dialog.onclose = () => {
    if (sent) tell(`${busy} The request was sent, and may still be carried out`, { tone: "busy" });
    dialog.remove();
  };
  setSent(false);
  dialog.showModal();
  return parts;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** Asks to delete `subject`: one session by its id, unless `remove` does otherwise. */
export function askToDelete(subject, remove = () => client.deleteSession(subject)) {
  const parts = ask("deletion", "Deleting…", async (dialog) => {
    await remove();
    if (dialog.open) go(overviewAddress());
    server.check();
  });
  parts.title.textContent = `Delete ${subject}?`;
}
