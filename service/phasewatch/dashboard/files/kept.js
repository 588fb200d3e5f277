/** The recordings last chosen and their results, which the browser keeps across a reload. */

const STORE = "recordings";

/** Each one by its key: its `files`, and once analysed its `form` and `result`. */
let recordings = new Map();

/** Runs one request. A browser that is full, or stores nothing, only loses the result on reload. */
function stored(mode, request) {
  return new Promise((resolve) => {
    const opening = indexedDB.open("phasewatch");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onerror = () => resolve();
    opening.onsuccess = () => {
      const transaction = opening.result.transaction(STORE, mode);
      const asked = request(transaction.objectStore(STORE));
      transaction.oncomplete = () => resolve(asked.result);
      transaction.onabort = () => resolve();
      opening.result.close();
    };
  });
}

export const save = (entry) => stored("readwrite", (store) => store.put(entry, entry.key));

export function forget() {
  recordings = new Map();
  return stored("readwrite", (store) => store.clear());
}

/** Takes these recordings in place of the last ones, and returns the key of the first. */
export function keep(chosen) {
  const batch = Date.now().toString(36);
  const entries = chosen.map((files, place) => ({ key: `${batch}-${place}`, place, files }));
  forget().then(() => entries.forEach(save));
  recordings = new Map(entries.map((entry) => [entry.key, entry]));
  return entries[0].key;
}

/** The recordings that were chosen together with the one that has this key, in order. */
export async function keptWith(key) {
  if (!recordings.has(key)) {
    const entries = (await stored("readonly", (store) => store.getAll())) ?? [];
    entries.sort((one, other) => one.place - other.place);
    recordings = new Map(entries.map((entry) => [entry.key, entry]));
  }
  return recordings.has(key) ? [...recordings.values()] : [];
}
