/** Takes files from the picker, or dropped anywhere on the page. */

/** The formats of several files: a header, and the others that are named like it. */
const HEADER = /\.(hea|vhdr|set)$/i;
const COMPANION = /\.(dat|mat|atr|xyz|eeg|vmrk|fdt)$/i;

/** Each recording's files, the one that names it first. */
function recordingsIn(files) {
  const headers = files.filter(({ name }) => HEADER.test(name));
  const stem = ({ name }) => name.replace(/\.[^.]*$/, "");
  const headerOf = (file) =>
    COMPANION.test(file.name) &&
    (headers.find((header) => stem(header) === stem(file)) ?? (headers.length === 1 && headers[0]));
  const leaders = files.filter((file) => !headerOf(file));
  return leaders.map((leader) => [leader, ...files.filter((file) => headerOf(file) === leader)]);
}

/** Calls `take` with the recordings, each an array of files, or `refuse` with an error. */
export function acceptFiles({ picker, drop }, take, refuse) {
  picker.onchange = () => {
    if (picker.files.length) take(recordingsIn([...picker.files]));
    picker.value = ""; // so that choosing the same file again counts as a change
  };
  const welcome = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    drop.hidden = false;
  };
  for (const type of ["dragenter", "dragover"]) addEventListener(type, welcome);
  addEventListener("dragleave", (event) => {
    if (event.target === drop || !event.relatedTarget) drop.hidden = true;
  });
  addEventListener("drop", (event) => {
    const { files, items } = event.dataTransfer;
    drop.hidden = true;
    if (!files.length) return;
    event.preventDefault();
    const folder = [...items].map((item) => item.webkitGetAsEntry()).find((is) => is?.isDirectory);
    if (folder) refuse(new Error(`"${folder.name}" is a folder. Open it, and drop its files`));
    else take(recordingsIn([...files]));
  });
}
