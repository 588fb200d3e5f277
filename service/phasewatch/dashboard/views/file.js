/** A recording: its channels, alarms and nature as the server finds them, and the report. */

import { fileAddress, go, overviewAddress } from "../addresses.js";
import { FileForm } from "../files/form.js";
import { forget, keptWith, save } from "../files/kept.js";
import { count, duration, joined, plural, reasonIn, significant, words } from "../format.js";
import { alarmList, isDrift } from "../panels/alarm-list.js";
import { contributionTable, showDrift, showPrecedent } from "../panels/evidence.js";
import { NaturePanel } from "../panels/nature.js";
import { SignalPanel } from "../panels/signal.js";
import { addTile } from "../panels/tiles.js";
import { client } from "../server.js";
import { RecordingSource } from "../sources/recording.js";
import { announce, append, write } from "../template.js";

/** Each download's part, which is also its field in the scan; its file's ending; and its type. */
const DOWNLOADS = [
  ["report", "report.html", "text/html"],
  ["alarms_csv", "alarms.csv", "text/csv"],
  ["windows_csv", "windows.csv", "text/csv"],
];

export async function showFile({ view, query, signal: leaving, entitle }) {
  const all = await keptWith(query.get("key"));
  const entry = all.find(({ key }) => key === query.get("key"));
  if (leaving.aborted) return;
  if (!entry)
    throw new Error("only the files last chosen in this browser are kept; choose it again");
  const parts = append(view, "file");
  const form = new FileForm(parts, entry.form);
  const [{ name }] = entry.files;
  let attempt;

  /** Clears the last result, and returns the signal that ends the next. */
  function begin() {
    attempt?.abort();
    attempt = new AbortController();
    parts.result.replaceChildren();
    parts.downloads.hidden = true;
    return AbortSignal.any([leaving, attempt.signal]);
  }

  function finish(shown, { scan }, signal) {
    shown.judge(scan);
    offerDownloads(parts, name, scan, signal);
    announce(parts.notice, "");
  }

  /** Of several channels all are taken, unless they may be one signal that wraps ("all"). */
  async function read(options, signal) {
    try {
      return await client.readFile(entry.files, { ...options, signal });
    } catch (error) {
      if (options.column.length || !error.columns?.length || error.columns.includes("all"))
        throw error;
      options.column = ["*"];
      return read(options, signal);
    }
  }

  async function analyse() {
    const [signal, options] = [begin(), form.reading];
    try {
      announce(parts.notice, "Reading the file…", "busy");
      const recording = await read(options, signal);
      form.offer(recording.columns, recording.channels);
      const shown = showRecording(parts.result, recording, form, signal, analyse);
      announce(parts.notice, `Scanning ${plural(recording.values.length, "row")}…`, "busy");
      const scanning = form.scanning(recording.channels);
      const scan = await client.scanFile(entry.files, { ...options, ...scanning, signal });
      Object.assign(entry, { form: form.state, result: { recording, scan } });
      await save(entry);
      if (!signal.aborted) finish(shown, entry.result, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error.columns?.length) form.offer(error.columns, options.column);
      announce(parts.notice, form.explain(error), "error");
      parts.options.open = true;
    }
  }

  entitle(name);
  parts.name.textContent = name;
  parts.tabs.hidden = all.length < 2;
  for (const { key, files } of all) {
    const { link } = append(parts.files, "label-link");
    const ariaCurrent = key === entry.key ? "page" : null;
    Object.assign(link, { textContent: files[0].name, href: fileAddress(key), ariaCurrent });
  }
  parts.close.onclick = () => forget().then(() => go(overviewAddress()));
  parts.form.onsubmit = (event) => {
    event.preventDefault();
    analyse();
  };
  if (!entry.result) return void analyse();
  const signal = begin();
  const shown = showRecording(parts.result, entry.result.recording, form, signal, analyse);
  finish(shown, entry.result, signal);
}

function offerDownloads(parts, name, scan, signal) {
  parts.downloads.hidden = false;
  for (const [field, ending, type] of DOWNLOADS) {
    const href = URL.createObjectURL(new Blob([scan[field]], { type }));
    Object.assign(parts[field], { href, download: `${name.replace(/\.[^.]*$/, "")}-${ending}` });
    signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  }
}

/** Draws the channels at once. `judge(scan)` adds what was found in them. */
function showRecording(parent, recording, form, signal, analyse) {
  const parts = append(parent, "recording");
  const source = new RecordingSource(recording);
  const trace = new SignalPanel(parts.signal, source, signal);
  const showNotes = (notes) =>
    announce(parts.notes, notes.map((note) => form.relabel(note)).join(" "));
  showNotes(recording.notes);
  trace.resume();
  trace.normal.offer(async (change) => {
    form.normal = { ...form.normal, ...change(form.normal) };
    setTimeout(analyse); // once the dialog that asked has closed
  });
  trace.normal.show(form.normal);

  function judge({ windows, events, alarms, notes, channels }) {
    showNotes(notes);
    const readingsOf = (name) => windows.filter(({ channel }) => (channel ?? name) === name);
    const summaryOf = (name) => channels.find((channel) => channel.name === name);
    const wholes = new Map(
      channels.map(({ name, whole }) => [
        name,
        whole && { start: 0, index: source.rows, analysis: whole },
      ]),
    );
    const reveal = (finding) => {
      trace.reveal(finding);
      trace.focus();
    };
    const nature = new NaturePanel(parts.nature, source, {
      signal,
      first: events[0]?.channel,
      homeLabel: channels.every(({ whole }) => whole) ? "Whole recording" : "Reset",
      home: () => wholes.get(nature.channel) ?? readingsOf(nature.channel).at(-1),
      onchannel: showNature,
      onevent: reveal,
    });
    function showNature() {
      nature.show(readingsOf(nature.channel), events, summaryOf(nature.channel).drift);
    }
    let evidence;
    function pick(alarm) {
      evidence?.abort();
      evidence = new AbortController();
      parts.evidence.replaceChildren();
      const ending = AbortSignal.any([signal, evidence.signal]);
      contributionTable(parts.evidence, source)(alarm);
      showPrecedent(parts.evidence, alarm, source, ending);
      if (isDrift(alarm))
        showDrift(parts.evidence, alarm, readingsOf(alarm.channels[0]), source, ending);
      reveal(alarm);
    }

    showTiles(parts.tiles, source, alarms, channels);
    showChannels(parts, channels);
    parts.alarmCard.hidden = !alarms.length;
    write(parts.alarmCount, count(alarms.length), "alarm");
    const listed = alarms.map((alarm, position) => ({ ...alarm, position }));
    listed.sort((one, other) => one.onset - other.onset);
    alarmList(parts.alarms, { clock: source.clock, pick })(listed);
    trace.mark(alarms);
    showNature();
  }

  return { judge };
}

function showTiles(parent, source, alarms, channels) {
  const { clock } = source;
  const alarmTile = addTile(parent, "Alarms");
  if (alarms.length) {
    const onset = alarms.reduce(
      (first, alarm) => Math.min(first, clock.at(alarm, "onset")),
      Infinity,
    );
    alarmTile(count(alarms.length), `The first from ${clock.place(onset)}`, "alarm");
  } else alarmTile("None", "Nothing was raised");

  addTile(parent, "Verdict", { wide: true })(...verdictOf(channels));

  const [only, ...others] = channels;
  const share = Math.min(...channels.map(({ judged }) => judged)) / source.rows;
  addTile(parent, "Judged for drift")(
    `${Math.floor(100 * share)}%`,
    others.length ? `${share < 1 ? "Or more, of" : "Of"} each channel` : only.drift,
  );
  addTile(parent, "Rows")(count(source.rows), describeRows(source));
}

/** A channel that changes its nature has no one verdict. */
const natureOf = ({ verdict, changes }) => (changes ? "changes" : verdict);

function verdictOf(channels) {
  const [first, natures] = [channels[0], channels.map(natureOf)];
  if (channels.length === 1) return [words(natures[0]), reasonIn(first.reason), natures[0]];
  const having = (nature) => natures.filter((one) => one === nature).length;
  const judged = channels.length - having("inconclusive");
  if (!judged) return ["Inconclusive", "No channel could be judged. Each one's reason is below"];
  const rest = joined(
    having("changes") && `${having("changes")} changing`,
    having("inconclusive") && `${having("inconclusive")} more inconclusive`,
    "Each channel's reason is below",
  );
  return [`${having("nonlinear")} of ${judged} nonlinear`, rest];
}

function showChannels(parts, channels) {
  parts.channelCard.hidden = channels.length < 2;
  for (const channel of channels) {
    const { name, reason, drift, alarms } = channel;
    const row = append(parts.channels, "channel-row");
    write(row.name, name);
    write(row.verdict, words(natureOf(channel)), natureOf(channel));
    write(row.reason, reasonIn(reason));
    write(row.drift, drift);
    write(row.alarms, count(alarms), alarms ? "alarm" : "");
  }
}

function describeRows({ timed, extent, pace, missing, zone }) {
  const { step, even } = pace;
  const rate =
    step <= 1 ? ` at ${significant(1 / step, even ? 6 : 3)} Hz` : `, one every ${duration(step)}`;
  const length = duration(extent[1] - extent[0] + step) + rate + (even ? "" : " on average");
  const lacking = missing ? `${count(missing)} missing` : "None missing";
  return joined(timed && length, lacking, zone && `Times in ${zone}`);
}
