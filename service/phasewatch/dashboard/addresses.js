/** The page's addresses. Everything that a view shows is in them, so they can be sent on. */

function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  return given.length ? `#${path}?${new URLSearchParams(given)}` : `#${path}`;
}

export const overviewAddress = (filter = {}) => withQuery("/", filter);

export const historyAddress = (filter = {}) => withQuery("/alarms", filter);

export const sessionAddress = (id) => withQuery("/sessions", { id });

export const alarmAddress = (id) => `#/alarms/${encodeURIComponent(id)}`;

export const fileAddress = (key) => withQuery("/file", { key });

/** The `section` that the address names, the `item` in it, and its `query`. */
export function currentAddress() {
  const [, section, item, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { section, item, query: new URLSearchParams(query) };
}

/** Notes in the current address how its view has changed, so that Back and a reload find it so. */
export function remember(changes) {
  const { query } = currentAddress();
  const kept = Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)]));
  const path = location.hash.slice(1).split("?")[0] || "/";
  history.replaceState(null, "", withQuery(path, { ...kept, ...changes }));
}

/** Shows an address, afresh if it is the current one. */
export function go(hash = location.hash) {
  if (location.hash === hash) dispatchEvent(new Event("hashchange"));
  else location.hash = hash;
}
