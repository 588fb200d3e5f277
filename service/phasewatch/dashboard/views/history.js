/** Every alarm, by time, kind, channel and text. The address holds the filter and the page. */

import { historyAddress, remember } from "../addresses.js";
import { fromField, toField } from "../clocks.js";
import { count, sentence, words } from "../format.js";
import { alarmList, KINDS } from "../panels/alarm-list.js";
import { tell } from "../panels/dialogs.js";
import { client, keepFresh } from "../server.js";
import { announce, append, keyedList, write } from "../template.js";

const PAGE = 50;
const TYPING = 200; // ms
const REFRESH_EVERY = 3000;
/** Filters that only links bring, and how each is shown. */
const NARROWING = {
  session: (id) => `Session ${id}`,
  label: (label) => label,
  outage: () => "Fell silent together",
};

export function showHistory(context) {
  const { view, query, signal, entitle } = context;
  const parts = append(view, "history");
  const fields = [...parts.form.elements];
  const isTime = ({ type }) => type === "datetime-local";
  let after = query.get("after");
  let narrowed = [...query].filter(([name]) => Object.hasOwn(NARROWING, name));

  entitle("All alarms");
  const kinds = Object.keys(KINDS).map((kind) => new Option(words(kind), kind));
  parts.form.elements.kind.append(...kinds);
  for (const field of fields) {
    const given = query.get(field.name) ?? "";
    field.value = isTime(field) ? toField(given) : given;
  }
  parts.order.value = query.get("order") ?? "";

  function filter() {
    const valueOf = (field) => (isTime(field) ? fromField(field.value) : field.value.trim());
    const linked = (name) => narrowed.filter(([its]) => its === name).map(([, value]) => value);
    return Object.fromEntries([
      ...fields.map((field) => [field.name, valueOf(field) || undefined]),
      ...Object.keys(NARROWING).map((name) => [name, linked(name)]),
      ["order", parts.order.value || undefined],
    ]);
  }

  const showAlarms = alarmList(parts.alarms, { changed: () => refresh() });
  const showNarrowed = keyedList(parts.narrowed, "filter-label", String, ({ button }, one) => {
    write(button, NARROWING[one[0]](one[1]));
    button.ariaLabel = `Remove the filter ${button.textContent}`;
    button.onclick = () => {
      narrowed = narrowed.filter((other) => other !== one);
      search();
    };
  });

  async function load(signal) {
    let [page, none] = [{ alarms: [], total: 0 }, "No alarm passes this filter."];
    try {
      page = await client.alarms({ ...filter(), after, limit: PAGE, signal });
    } catch (error) {
      if (error.code !== "invalid") throw error;
      none = sentence(error.message); // the form stays, so that it can be put right
    }
    showAlarms(page.alarms);
    write(parts.alarmCount, count(page.total));
    announce(parts.none, page.alarms.length ? "" : none);
    parts.paging.hidden = !after && !page.more;
    Object.assign(parts.first, { hidden: !after, href: historyAddress(filter()) });
    const onward = historyAddress({ ...filter(), after: page.more });
    Object.assign(parts.onward, { hidden: !page.more, href: onward });
  }

  function search() {
    if (signal.aborted) return;
    after = null;
    remember({ ...filter(), after });
    showNarrowed(narrowed);
    refresh();
  }

  async function download() {
    const href = URL.createObjectURL(await client.exportAlarms({ ...filter(), order: null }));
    Object.assign(document.createElement("a"), { href, download: "alarms.csv" }).click();
    signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  }

  let typing;
  parts.form.oninput = ({ target }) => {
    clearTimeout(typing);
    if (target.matches("select")) search();
    else typing = setTimeout(search, TYPING);
  };
  parts.form.onsubmit = (event) => event.preventDefault();
  parts.order.onchange = search;
  parts.csv.onclick = () => download().catch(({ message }) => tell(message, { tone: "error" }));
  showNarrowed(narrowed);
  const refresh = keepFresh(context, load, REFRESH_EVERY);
}
