/** Dialogs that ask before they change something on the server. */

import { go, overviewAddress } from "../addresses.js";
import { sentence } from "../format.js";
import { client, server } from "../server.js";
import { announce, append } from "../template.js";

/**
 * Opens a dialog and returns its parts. Confirming runs `act`. A call that has been sent cannot be
 * taken back, so until it is answered the dialog says `busy` and cannot be cancelled.
 */
export function ask(template, busy, act) {
  const parts = append(document.body, template);
  const { dialog, form, cancel, confirm, problem } = parts;
  const label = confirm.textContent;
  const setBusy = (is) => {
    cancel.disabled = confirm.ariaDisabled = is;
    confirm.textContent = is ? busy : label;
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (cancel.disabled) return;
    setBusy(true);
    announce(problem, "");
    try {
      await act();
      setBusy(false);
      dialog.close();
    } catch (error) {
      setBusy(false);
      announce(problem, sentence(error.message), "error");
    }
  };
  cancel.onclick = () => dialog.close();
  dialog.onclose = () => (cancel.disabled ? dialog.showModal() : dialog.remove());
  dialog.showModal();
  return parts;
}

/** Asks to delete `subject`: one session by its id, unless `remove` does otherwise. */
export function askToDelete(subject, remove = () => client.deleteSession(subject)) {
  const parts = ask("deletion", "Deleting…", async () => {
    await remove();
    go(overviewAddress());
    server.check();
  });
  parts.title.textContent = `Delete ${subject}?`;
}
