/** The phasewatch client for browsers and Node: REST calls, and sockets that resume themselves. */

/**
 * @typedef {Record<string, any>} Json
 * @typedef {number | null | ArrayLike<number | null>} Samples `null` or NaN is a missing sample.
 * @typedef {ArrayLike<number | null> | Record<string, number | null>} Row In order, or by name.
 * @typedef {Samples | Row[]} Rows
 * @typedef {number | string | Date} Time Unix seconds, or ISO 8601 with a zone.
 * @typedef {"values" | "next" | "lower" | "upper" | "score"} Field
 * @typedef {"connecting" | "open" | "reconnecting" | "closed" | "failed"} State
 * @typedef {string | ArrayBuffer | number} Message A frame, or the code that closed the socket.
 * @typedef {{signal?: AbortSignal}} Abortable
 * @typedef {Abortable & {labels?: Record<string, string>, text?: string, state?: string}} Filter
 * @typedef {Filter & {attention?: boolean}} SessionFilter
 * @typedef {{session?: string, kind?: string, channel?: string, outage?: string}} AlarmSubject
 * @typedef {{since?: Time, until?: Time, min_severity?: number, acknowledged?: boolean}} AlarmBounds
 * @typedef {Filter & AlarmSubject & AlarmBounds} AlarmFilter
 * @typedef {{by?: string, comment?: string}} Signature Who handled an alarm, and what they said.
 * @typedef {object} Amendment What is left out stays as it is, within `monitor` too.
 * @property {Record<string, string>} [labels]
 * @property {Json} [model]
 * @property {Json | null} [monitor] Such as `sensitivity`, `reference` and `limits`.
 * @property {string[]} [inputs] The columns that explain the others.
 * @property {string[]} [retired] The channels that are no longer watched.
 * @property {Record<string, string>} [kinds] A channel's kind, in place of the one found.
 */

/**
 * @typedef {Abortable & Json & {times?: ArrayLike<Time>}} AnalysisOptions
 * @typedef {Abortable & Json & {name?: string, column?: OneOrMore, missing?: OneOrMore}} FileOptions
 * @typedef {Record<string, [low: number | null, high: number | null]>} Limits By channel.
 * @typedef {string | number | (string | number)[]} OneOrMore
 */

/**
 * The rows from `index` on, with NaN for undefined. A field has one number for each row, or in a
 * session with channels one array for each row.
 * @template [Column=Float64Array]
 * @typedef {{index: number, times?: Float64Array} & Record<Field, Column>} Predictions
 */

/**
 * @template [Column=Float64Array]
 * @typedef {object} Listeners
 * @property {(predictions: Predictions<Column>) => void} [onPredictions]
 * @property {(alarm: Json) => void} [onAlarm] Called as an alarm opens, is revised and ends.
 * @property {(reading: Json) => void} [onNature]
 * @property {(event: Json) => void} [onDrift]
 * @property {(report: Json) => void} [onReport] Gains and weights; only viewers get them.
 * @property {(state: State, error?: PhasewatchError) => void} [onState] "failed" is final.
 * @property {number} [patience] Seconds to keep reconnecting: 600, or no limit for a viewer.
 * @property {number} [silence] Seconds after which a quiet link is dead: 30, or 10 for a viewer.
 */

/**
 * @typedef {{model?: string, channels?: string[], inputs?: string[], rate?: number}} Setup
 * @typedef {Setup & {binary?: boolean}} StreamOptions
 */

const COLUMNS = /** @type {const} */ (["next", "lower", "upper", "score"]);
const FIELDS = /** @type {const} */ (["values", ...COLUMNS]);
const FRAME_ROWS = 1_000;
const FRAME_VALUES = 32_000; // whose reply stays under 1 MiB
const FRAMES_IN_FLIGHT = 20; // within the least history that a server keeps, so a replay reaches back
const BACKLOG = 1_000_000; // values
const HEAD = 12; // bytes of a binary frame: its tag and its index
const [ROWS, TIME] = [0x524f5753, 0x54494d45]; // the tags, in ASCII
const HANDSHAKE = 5_000; // ms
const LONGEST_TIMER = 2 ** 31 - 1; // ms; a longer one fires at once
// The server's limits for a time, the years 2 to 9998. Its refusal would end a stream.
const [EARLIEST, LATEST] = [-62_104_060_800, 253_370_764_800];
const HEARTBEATS = 3; // that must go missing before a link counts as dead
/** @type {Record<number, [string, string]>} */
const FINAL_CLOSES = {
  1009: ["too_large", "a frame was too large"],
  4400: ["invalid", "the server refused the connection"],
  4404: ["not_found", "the session does not exist, or was deleted"],
  4409: ["superseded", "a newer producer took the session"],
};

export class PhasewatchError extends Error {
  /** @param {string} code @param {string} message @param {Json} [problem] */
  constructor(code, message, problem = {}) {
    super(message);
    this.name = "PhasewatchError";
    /** The server's code, or `unreachable`. */
    this.code = code;
    /** @type {number} The HTTP status, or 0 without one. */
    this.status = problem.status ?? 0;
    /** @type {string[] | undefined} The choices, when a file needs a column. */
    this.columns = problem.columns;
  }
}

const closed = () => new PhasewatchError("closed", "the stream is closed");

/** @param {any} value @returns {value is ArrayLike<any>} */
const isList = (value) => typeof value === "object" && typeof value?.length === "number";

/** @param {any} values */
const hasRows = (values) => isList(values) && typeof values[0] === "object" && values[0] !== null;

/** @param {unknown} given @param {number} row */
function toSample(given, row) {
  const value = given === null ? NaN : given;
  if (typeof value !== "number" || Math.abs(value) === Infinity)
    throw new TypeError(`sample ${row} is not a finite number; mark a missing one with null`);
  return value;
}

/** A row's values in the order of `names`. @param {any} row @param {string[]} [names] */
function inOrder(row, names) {
  if (isList(row)) return row;
  if (!names || typeof row !== "object" || row === null)
    throw new TypeError("a row is an array, or an object once the channels are known");
  const stranger = Object.keys(row).find((name) => !names.includes(name));
  if (stranger !== undefined) throw new TypeError(`there is no channel "${stranger}"`);
  return names.map((name) => (Object.hasOwn(row, name) ? row[name] : null));
}

/**
 * Samples or rows as one array, row after row.
 * @param {any} values @param {string[]} [names] The columns of a row, where they are known.
 */
function toTable(values, names) {
  const given = typeof values === "number" || values === null ? [values] : values;
  if (!isList(given)) throw new TypeError("samples must be a number or an array");
  const nested = hasRows(given);
  const width = nested ? inOrder(given[0], names).length : 1;
  const flat = new Float64Array(given.length * width);
  for (let row = 0; row < given.length; row++) {
    if (!nested) {
      flat[row] = toSample(given[row], row);
      continue;
    }
    const cells = inOrder(given[row], names);
    if (cells.length !== width || !width)
      throw new TypeError(`row ${row} has ${cells.length} values, not ${width || "one or more"}`);
    for (let i = 0; i < width; i++) flat[row * width + i] = toSample(cells[i], row);
  }
  return { flat, width, nested, rows: given.length };
}

/** @param {Float64Array} flat @param {number} width */
const toRows = (flat, width) =>
  Array.from({ length: flat.length / width }, (_, i) => flat.subarray(i * width, (i + 1) * width));

/** JSON writes NaN as null, which is what the server wants. @param {Rows} values */
function toList(values) {
  const { flat, width, nested } = toTable(values);
  return nested ? toRows(flat, width).map((row) => Array.from(row)) : Array.from(flat);
}

/** Unix seconds. A Date would drop the digits beyond the millisecond. @param {Time} time */
export function toSeconds(time) {
  let seconds = time instanceof Date ? time.getTime() / 1000 : time;
  if (typeof time === "string") {
    const [, whole, fraction, zone] = time.match(/^(.+:\d\d)(\.\d+)?(Z|[+-]\d\d:?\d\d)$/i) ?? [];
    seconds = Date.parse(`${whole}${zone}`) / 1000 + Number(fraction ?? 0);
  }
  if (typeof seconds !== "number" || !Number.isFinite(seconds))
    throw new TypeError(`the time ${time} is not Unix seconds, a Date or ISO 8601 with a zone`);
  return seconds;
}

/** @param {ArrayLike<Time> | undefined} times */
function toTimes(times) {
  const seconds = times && Array.from(times, toSeconds);
  if (seconds?.some((time) => time < EARLIEST || time > LATEST))
    throw new TypeError("a time is not a date; give Unix seconds, not milliseconds");
  return seconds;
}

/**
 * Predictions travel inside this module as flat arrays, and get their rows on the way out.
 * @param {Json} flat @param {number} from @param {number} to
 * @param {boolean} nested @returns {Predictions<any>}
 */
function shaped(flat, from, to, nested) {
  /** @type {Json} */ const part = { index: flat.index + from };
  if (flat.times) part.times = flat.times.subarray(from, to);
  for (const name of FIELDS) {
    const width = flat[name].length / flat.rows || 1;
    const column = flat[name].subarray(from * width, to * width);
    part[name] = nested ? toRows(column, width) : column;
  }
  return /** @type {Predictions<any>} */ (part);
}

/**
 * The `rows` from `index` on, out of replies that may hold others too.
 * @param {Json[]} replies @param {number} index @param {number} rows @param {Float64Array} [times]
 */
function joined(replies, index, rows, times) {
  if (replies[0]?.index === index && replies[0].rows === rows) return replies[0];
  /** @type {Json} */ const whole = { index, rows, times };
  for (const name of FIELDS) {
    const width = replies.length && replies[0][name].length / replies[0].rows;
    whole[name] = new Float64Array(rows * width);
    for (const reply of replies) {
      const shift = index - reply.index;
      const [from, to] = [Math.max(0, shift), Math.min(reply.rows, shift + rows)];
      if (from < to)
        whole[name].set(reply[name].subarray(from * width, to * width), (from - shift) * width);
    }
  }
  return whole;
}

/** @param {string | ArrayBuffer} message @param {number} channels @returns {Json} */
function decode(message, channels) {
  if (typeof message === "string") {
    const frame = JSON.parse(message);
    if (frame.type !== "predictions") return frame;
    const columns = FIELDS.map((name) => [name, toTable(frame[name] ?? []).flat]);
    const times = frame.times && toTable(frame.times).flat;
    const shape = { rows: frame.next.length, nested: hasRows(frame.next) };
    return { ...frame, ...Object.fromEntries(columns), times, ...shape };
  }
  const [head, cells] = [new BigUint64Array(message, 0, 2), new Float64Array(message, 16)];
  const [next, lower, upper, score] = COLUMNS.map((_, offset) => {
    const column = new Float64Array(cells.length / 4);
    for (let i = 0; i < column.length; i++) column[i] = cells[4 * i + offset];
    return column;
  });
  const [index, stored, rows] = [Number(head[0]), Number(head[1]), next.length / channels];
  return { type: "predictions", index, stored, rows, next, lower, upper, score };
}

/** @param {number} index @param {Float64Array} values @param {Float64Array} [times] */
function binaryFrame(index, values, times) {
  const start = HEAD + (times?.byteLength ?? 0);
  const frame = new DataView(new ArrayBuffer(start + values.byteLength));
  frame.setUint32(0, times ? TIME : ROWS);
  frame.setBigUint64(4, BigInt(index), true);
  times?.forEach((time, i) => frame.setFloat64(HEAD + 8 * i, time, true));
  values.forEach((value, i) => frame.setFloat64(start + 8 * i, value, true));
  return frame.buffer;
}

/** The latest rows of a stream, by their index. */
class Backlog {
  #cells = new Float64Array(0);
  /** The index of the first row held, and of the row after the last. */ first = 0;
  stop = 0;

  /** @param {number} width */
  constructor(width) {
    this.width = width;
  }

  /** Adds rows, and may forget those before `needed`. @param {Float64Array} flat @param {number} needed */
  add(flat, needed) {
    if ((this.stop - this.first) * this.width + flat.length > this.#cells.length) {
      const from = Math.max(needed, this.first);
      const kept = this.between(from, this.stop);
      this.#cells = new Float64Array(2 * kept.length + flat.length + FRAME_ROWS);
      this.#cells.set(kept);
      this.first = from;
    }
    this.#cells.set(flat, (this.stop - this.first) * this.width);
    this.stop += flat.length / this.width;
  }

  /** A copy. @param {number} start @param {number} stop */
  between(start, stop) {
    return this.#cells.slice((start - this.first) * this.width, (stop - this.first) * this.width);
  }
}

/**
 * Opens a socket. Returns the function that sends a frame, or closes the socket when given null.
 * @param {string} url @param {string[]} protocols @param {(message: Message) => void} receive
 * @returns {(frame: string | ArrayBuffer | null) => void}
 */
function dial(url, protocols, receive) {
  if (globalThis.WebSocket) {
    const socket = new WebSocket(url, protocols);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => receive("{}"); // a frame with no type, which only shows life
    socket.onmessage = (event) => receive(event.data);
    socket.onclose = (event) => receive(event.code);
    socket.onerror = () => receive(1006);
    return (frame) => (frame === null ? socket.close() : socket.send(frame));
  }
  // Node 20 keeps its WebSocket behind a flag, which a worker thread can be given.
  const { Worker } = /** @type {any} */ (globalThis).process.getBuiltinModule("worker_threads");
  const relay = `const { parentPort: port, workerData } = require("worker_threads");
    port.on("message", (${dial})(...workerData, (message) => port.postMessage(message)));`;
  const execArgv = ["--experimental-websocket", "--no-warnings"];
  const worker = new Worker(relay, { eval: true, execArgv, workerData: [url, protocols] });
  worker.on("message", receive).on("error", () => receive(1006));
  return (frame) => {
    worker.postMessage(frame);
    if (frame !== null) return;
    worker.unref();
    AbortSignal.timeout(1000).onabort = () => worker.terminate();
  };
}

/** What producers and viewers share: a socket that comes back, and delivery exactly once. */
class Link {
  /** @type {State} */ state = "connecting";
  /** @type {PhasewatchError | undefined} Why it failed. */ error;
  /** The index of the next sample whose prediction will be delivered. */ answered = 0;
  /** @type {string[] | null} The session's channels, once ready; null if it has no names. */
  channels = null;
  /** @type {string[]} */ inputs = [];
  /** @type {string | undefined} When the session was created, once ready. */ created;
  /** @protected @type {ReturnType<typeof dial> | undefined} */ socket;
  /** @protected Whether any connection has been ready. */ started = false;
  /** @type {Map<string, number>} The last index of each type of finding, on each channel. */
  #findings = new Map();
  /** @type {Map<string, {told: string, end: number | null}>} The alarms that a replay may repeat. */
  #alarms = new Map();
  /** @type {any} */ #timer;
  #lostAt = 0;
  #pause = 50;
  #spared = false;

  /** @param {Client} client @param {string} path @param {Listeners<any>} listeners */
  constructor(client, path, listeners) {
    /** @private */ this.client = client;
    /** @private */ this.path = path;
    /** @protected */ this.listeners = listeners;
    this.#timer = setTimeout(() => this.#connect());
  }

  /** @protected @returns {Json} The query of the next connection. */
  query() {
    return {};
  }

  /** @protected @param {Json} frame */
  handle(frame) {
    const { type, channel, index } = frame;
    if (type === "report") this.listeners.onReport?.(frame);
    if (type === "alarm") this.#alarm(frame);
    if (type !== "nature" && type !== "drift") return;
    if (index <= (this.#findings.get(`${type} ${channel}`) ?? -1)) return;
    this.#findings.set(`${type} ${channel}`, index);
    this.listeners[type === "nature" ? "onNature" : "onDrift"]?.(frame);
  }

  /** @param {Json} alarm */
  #alarm(alarm) {
    const { id, kind, channels, summary, end, escalations } = alarm;
    const told = JSON.stringify([kind, channels, summary, end, escalations]);
    const known = this.#alarms.get(id);
    if (known && (known.told === told || known.end !== null)) return;
    const { since } = this.query();
    // A viewer is also sent an alarm that is long over when someone acknowledges it.
    if (!known && alarm.acknowledged && (end ?? since) < since) return;
    for (const [old, { end }] of this.#alarms) if ((end ?? since) < since) this.#alarms.delete(old);
    this.#alarms.set(id, { told, end });
    this.listeners.onAlarm?.(alarm);
  }

  /** Another session may have taken the id while the link was down. @param {Json} ready */
  #recognise({ created, channels = null, inputs = [] }) {
    if (this.started && created !== this.created) throw new PhasewatchError(...FINAL_CLOSES[4404]);
    Object.assign(this, { created, channels, inputs });
  }

  /** @protected Whether the server owes a frame. */
  expecting() {
    return true;
  }

  /** @protected Restarts the wait for a frame. Scripts cannot see pings, so silence must tell. */
  heard() {
    clearTimeout(this.#timer);
    const wait = Math.min(1000 * (this.listeners.silence ?? 0), LONGEST_TIMER);
    if (this.socket && (this.state !== "open" || this.expecting()))
      this.#timer = setTimeout(() => this.#lost(1006, undefined, true), wait);
  }

  /** @protected The store is working, so the next outage gets the whole patience. */
  progressed() {
    [this.#lostAt, this.#pause] = [0, 50];
  }

  /** @protected @param {State} state @param {PhasewatchError} [error] */
  enter(state, error) {
    if (this.state === "closed" || this.state === "failed") return;
    if (state === "closed" || state === "failed") this.#hangUp();
    if (state === "failed") this.error = error;
    this.state = state;
    try {
      this.listeners.onState?.(state, error);
    } catch (thrown) {
      this.#fail(thrown);
    }
  }

  /** @param {unknown} cause */
  #fail(cause) {
    const other = Object.assign(new PhasewatchError("listener_failed", String(cause)), { cause });
    this.enter("failed", cause instanceof PhasewatchError ? cause : other);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.socket?.(null);
    this.socket = undefined;
  }

  #connect() {
    const { token } = this.client;
    const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
    const bearer = btoa(bytes).replace(/[+/=]/g, (c) => ({ "+": "-", "/": "_" })[c] ?? "");
    const url = this.client.url(this.path, this.query()).replace(/^http/, "ws");
    /** @type {PhasewatchError | undefined} */ let refusal;
    let opened = false;
    const socket = dial(url, token ? ["phasewatch", `bearer.${bearer}`] : [], (message) => {
      if (this.socket !== socket) return;
      if (typeof message === "number") return void this.#lost(message, refusal, opened);
      opened = true;
      try {
        const frame = decode(message, this.channels?.length ?? 1);
        if (frame.type === "error") {
          refusal = new PhasewatchError(frame.code, frame.message);
          if (this.state !== "open") return; // the close code that follows says whether to retry
          if (frame.code !== "store_unavailable") throw refusal;
          return void this.#lost(1013, refusal, true);
        }
        if (frame.type === "ready") this.#recognise(frame);
        this.handle(frame);
        this.heard();
      } catch (error) {
        this.#fail(error);
      }
    });
    this.socket = socket;
    this.#timer = setTimeout(() => this.#lost(1006), HANDSHAKE);
    if (this.state === "connecting" && !this.#lostAt) this.enter("connecting");
  }

  /** A failed handshake hides its status from scripts; a plain request shows it. */
  async #probe() {
    const signal = AbortSignal.timeout(HANDSHAKE);
    try {
      // Only the first answers while the server starts, and only the second checks the token.
      for (const path of ["/readyz", "/v1/sessions?limit=1"])
        await (await this.client.request("GET", path, { signal })).text();
    } catch (error) {
      if (!(error instanceof PhasewatchError)) return undefined;
      // A token that is limited to sending may not list sessions, and yet is good for a stream.
      const limited = error.status === 403 && this.client.token && this instanceof Stream;
      return limited ? undefined : error;
    }
  }

  /** @param {number} code @param {PhasewatchError} [error] */
  async #lost(code, error, opened = false) {
    this.#hangUp();
    if (code in FINAL_CLOSES)
      return this.enter("failed", error ?? new PhasewatchError(...FINAL_CLOSES[code]));
    if (!opened) error = await this.#probe();
    // A server may have become ready between the handshake and the probe, so it gets a second try.
    const nowReady = !opened && !error && !this.#spared;
    this.#spared ||= nowReady;
    error ??= new PhasewatchError("unreachable", `no socket to ${this.client.url(this.path)}`);
    const busy = opened || nowReady || error.status === 429 || error.status >= 500;
    const denied = error.status === 401 || error.status === 403;
    this.#lostAt ||= Date.now();
    const tired = Date.now() - this.#lostAt >= 1000 * (this.listeners.patience ?? Infinity);
    if (denied || tired || !(busy || this.started)) return this.enter("failed", error);
    if (this.state === "closed" || this.state === "failed") return;
    this.#timer = setTimeout(() => this.#connect(), this.#pause * (1 + Math.random()));
    this.#pause = Math.min(2 * this.#pause, 1000);
    this.enter(this.started ? "reconnecting" : "connecting", error);
  }
}

/**
 * A session's producer. It keeps rows until they are stored, and resends them if need be.
 * @template [Column=Float64Array]
 */
export class Stream extends Link {
  /** The rows before this index are on the server's disk. */ stored = 0;
  /** The session's index for the next row given to this stream, once it is `ready`. */ index = 0;
  /** @type {Backlog | undefined} Its rows count from `#origin`, as do those of `#times`. */ #values;
  #times = new Backlog(1); // NaN for a row with no time
  #lastTime = -Infinity;
  #sent = 0;
  #origin = 0; // until the first `ready` frame, the other indices count from here too
  #closing = false;
  #columns = ""; // those of the first `ready` frame, in whose order the rows are kept
  #producer = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** @type {Set<() => void>} */ #waiters = new Set();
  /** @type {Set<Json[]>} */ #collectors = new Set();
  /** @type {Promise<void> | undefined} */ #room;
  #setup;
  #binary;

  /** @param {Client} client @param {string} path @param {StreamOptions & Listeners<Column>} options */
  constructor(client, path, { model, channels, inputs, rate, binary = true, ...listeners }) {
    const { patience = 600, silence = 30 } = listeners;
    super(client, path, { ...listeners, patience, silence });
    this.channels = channels ?? null;
    this.inputs = inputs ?? [];
    this.#setup = { model, channels, inputs, rate };
    this.#binary = binary;
  }

  /** Resolves once the first connection is open. No other call needs to wait for it. */
  ready() {
    return this.#until(() => this.started);
  }

  /**
   * Queues samples or rows, whose predictions go to `onPredictions`. Throws if the stream has ended.
   * Await the result to keep a fast source within a million values of the store.
   * @param {Rows} values @param {{times?: ArrayLike<Time>}} [options] @returns {Promise<void>}
   */
  send(values, { times } = {}) {
    if (this.error || this.#closing) throw this.error ?? closed();
    const idle = !this.expecting();
    this.#keep(values, times);
    if (idle && this.state === "open") this.heard();
    queueMicrotask(() => this.#pump()); // so that rows sent in a loop share frames
    const roomy = () => (this.index - this.#settled) * this.#width <= BACKLOG;
    if (roomy()) return Promise.resolve();
    this.#room ??= this.#until(roomy).finally(() => (this.#room = undefined));
    this.#room.catch(() => {}); // not every caller waits, and the next call throws the same error
    return this.#room;
  }

  /**
   * Sends any number of samples or rows, and resolves to their predictions.
   * @param {Rows} values @param {{times?: ArrayLike<Time>}} [options]
   * @returns {Promise<Predictions<Column>>}
   */
  async run(values, options) {
    const whole = await this.#exchange(values, options);
    return shaped(whole, 0, whole.rows, Boolean(this.channels));
  }

  /** @param {Rows} values @param {{times?: ArrayLike<Time>}} [options] */
  async #exchange(values, options) {
    const offset = this.index - this.#origin;
    this.send(values, options);
    const rows = this.index - this.#origin - offset;
    const times = this.#timesOf(offset, offset + rows);
    /** @type {Json[]} */ const replies = [];
    this.#collectors.add(replies);
    await this.#until(() => this.started && this.answered >= this.#origin + offset + rows);
    this.#collectors.delete(replies);
    return joined(replies, this.#origin + offset, rows, times);
  }

  /**
   * Sends one sample or row, and resolves to the prediction of the next.
   * @param {number | null | Row} value @param {{time?: Time}} [options]
   * @returns {Promise<Column extends Float64Array ? number : Float64Array>}
   */
  async update(value, { time } = {}) {
    const times = time === undefined ? undefined : [time];
    const { next } = await this.#exchange(/** @type {Rows} */ ([value]), { times });
    return this.channels ? next : next[0];
  }

  /** Waits until everything sent so far is answered and stored, and its events have come. */
  flush() {
    const length = this.index - this.#origin;
    return this.#until(() => this.started && this.#settled >= this.#origin + length);
  }

  /** Flushes, then disconnects. */
  async close() {
    if (this.state === "closed") return;
    this.#closing = true;
    await this.flush();
    this.enter("closed");
  }

  /** Disconnects at once. The samples from `stored` on may be lost. */
  abort() {
    this.#closing = true;
    this.enter("closed");
  }

  /** The samples before this are answered and stored, so they are never needed again. */
  get #settled() {
    return Math.min(this.stored, this.answered);
  }

  get #names() {
    return this.channels ? [...this.channels, ...this.inputs] : undefined;
  }

  /** The values in a row: by the session, or before that is known by the first rows given. */
  get #width() {
    return this.#names?.length ?? (this.started ? 1 : (this.#values?.width ?? 0));
  }

  /** Checks everything before it keeps anything. @param {Rows} values @param {ArrayLike<Time>} [given] */
  #keep(values, given) {
    const { flat, width, rows } = toTable(values, this.#names);
    const times = toTimes(given);
    if (times && times.length !== rows)
      throw new TypeError(`${rows} rows need as many times, not ${times.length}`);
    if (!rows) return;
    if (this.#width && width !== this.#width)
      throw new TypeError(`give an array of rows with ${this.#width} values each, not ${width}`);
    const late = times?.findIndex((time, row) => time <= (times[row - 1] ?? this.#lastTime)) ?? -1;
    if (late >= 0)
      throw new PhasewatchError("out_of_order", `the time of row ${late} is not after the last`);
    const needed = this.#settled - this.#origin;
    (this.#values ??= new Backlog(width)).add(flat, needed);
    this.#times.add(times ? Float64Array.from(times) : new Float64Array(rows).fill(NaN), needed);
    this.#lastTime = times?.at(-1) ?? this.#lastTime;
    this.index += rows;
  }

  /** @param {number} start @param {number} stop */
  #valuesOf(start, stop) {
    return /** @type {Backlog} */ (this.#values).between(start, stop);
  }

  /** The times of these rows, unless none has one. @param {number} start @param {number} stop */
  #timesOf(start, stop) {
    const times = this.#times.between(start, stop);
    return times.every(Number.isNaN) ? undefined : times;
  }

  /** @param {() => boolean} done @returns {Promise<void>} */
  #until(done) {
    return new Promise((resolve, reject) => {
      const check = () => {
        if (done()) resolve();
        else if (this.error || this.state === "closed") reject(this.error ?? closed());
        else return;
        this.#waiters.delete(check);
      };
      this.#waiters.add(check);
      check();
    });
  }

  #pump() {
    const most = Math.min(FRAME_ROWS, Math.floor(FRAME_VALUES / this.#width));
    while (this.state === "open" && this.#sent < this.index) {
      const start = this.#sent - this.#origin;
      let stop = Math.min(this.#times.stop, start + most);
      // A frame gives times for all of its rows or for none.
      const turn = this.#times
        .between(start, stop)
        .findIndex((time, _, all) => Number.isNaN(time) !== Number.isNaN(all[0]));
      if (turn > 0) stop = start + turn;
      if (this.#origin + stop - this.answered > FRAMES_IN_FLIGHT * most) return;
      this.socket?.(this.#frame(this.#valuesOf(start, stop), this.#timesOf(start, stop)));
      this.#sent = this.#origin + stop;
    }
  }

  /** @param {Float64Array} flat @param {Float64Array} [times] */
  #frame(flat, times) {
    if (this.#binary) return binaryFrame(this.#sent, flat, times);
    const values = toList(this.channels ? toRows(flat, this.#width) : flat);
    return JSON.stringify({ index: this.#sent, values, times: toTimes(times) });
  }

  /** @protected */
  query() {
    // Once the session is known, it may have been given another model.
    return { producer: this.#producer, ...(this.started ? { since: this.#settled } : this.#setup) };
  }

  /** @protected */
  expecting() {
    return this.#settled < this.index;
  }

  /** @protected @param {State} state @param {PhasewatchError} [error] */
  enter(state, error) {
    queueMicrotask(() => this.#waiters.forEach((check) => check()));
    super.enter(state, error);
  }

  /** @protected @param {Json} frame */
  handle(frame) {
    if (frame.type === "ready") this.#resume(frame);
    else if (frame.type === "predictions") this.#answer(frame);
    else if (frame.type === "stored") this.#store(frame.index);
    else return super.handle(frame);
    this.#pump();
    this.#waiters.forEach((check) => check());
  }

  /** @param {Json} ready */
  #resume({ index, stored, last_time: lastTime }) {
    this.#lastTime = Math.max(this.#lastTime, lastTime ?? -Infinity);
    if (!this.started) {
      this.#origin = this.answered = index;
      this.index += index;
      this.stored = stored;
      this.started = true;
      this.#columns = JSON.stringify([this.channels, this.inputs]);
      this.progressed();
    }
    if (JSON.stringify([this.channels, this.inputs]) !== this.#columns)
      throw new PhasewatchError("superseded", "someone else has changed the session's columns");
    if (this.#values && this.#values.width !== this.#width) {
      const message = `the session takes rows of ${this.#width} values, not ${this.#values.width}`;
      throw new PhasewatchError("invalid", message);
    }
    const oldest = Math.max(this.stored, this.#origin);
    if (index < oldest || index > this.index) {
      const message = `the session is at sample ${index}, not between ${oldest} and ${this.index}`;
      throw new PhasewatchError("gap", message);
    }
    this.#sent = index;
    this.enter("open");
  }

  /** Delivers what is new in a reply or a replay. @param {Json} reply */
  #answer(reply) {
    const [start, stop] = [this.answered, reply.index + reply.rows];
    if (reply.index > start)
      throw new PhasewatchError("gap", `the predictions from sample ${start} on are gone`);
    if (stop > start) {
      const [from, to, rows] = [start - this.#origin, stop - this.#origin, stop - start];
      /** @type {Json} */ const fresh = { index: start, rows, times: this.#timesOf(from, to) };
      const known = ((start - reply.index) * reply.next.length) / reply.rows;
      for (const name of COLUMNS) fresh[name] = known ? reply[name].slice(known) : reply[name];
      fresh.values = this.#valuesOf(from, to);
      this.answered = stop;
      this.#collectors.forEach((replies) => replies.push(fresh));
      this.listeners.onPredictions?.(shaped(fresh, 0, rows, Boolean(this.channels)));
    }
    this.#store(reply.stored);
  }

  /** @param {number} index */
  #store(index) {
    if (index > this.stored || index === this.index) this.progressed();
    this.stored = Math.max(this.stored, index);
  }
}

/** A read-only viewer of a session. */
export class Watch extends Link {
  #since;

  /** @param {Client} client @param {string} path @param {Listeners<any> & {since?: number}} options */
  constructor(client, path, { since, silence = 10, ...listeners }) {
    super(client, path, { ...listeners, silence });
    this.#since = since;
  }

  close() {
    this.enter("closed");
  }

  /** @protected */
  query() {
    const heartbeat = Math.min(60, Math.max(0.1, (this.listeners.silence ?? 0) / HEARTBEATS));
    return { since: this.#since, heartbeat };
  }

  /** @protected @param {Json} frame */
  handle(frame) {
    if (frame.type === "ready") {
      this.progressed();
      if (!this.started)
        this.#since = this.answered = Math.min(this.#since ?? Infinity, frame.index);
      if (frame.index < this.answered) throw new PhasewatchError(...FINAL_CLOSES[4404]);
      this.started = true;
      return this.enter("open");
    }
    if (frame.type !== "predictions") return super.handle(frame);
    const known = Math.max(0, this.answered - frame.index);
    if (known >= frame.rows) return;
    // Events lag behind their samples, so a new connection starts from `stored`.
    this.#since = frame.stored;
    this.answered = frame.index + frame.rows;
    this.listeners.onPredictions?.(shaped(frame, known, frame.rows, frame.nested));
  }
}

/** An id as one segment of a path. @param {string | number} id */
function segment(id) {
  // A URL drops these, and the call would go to another path.
  if (["", ".", ".."].includes(String(id)))
    throw new PhasewatchError("invalid", `"${id}" is no id`);
  return encodeURIComponent(id);
}

/** @param {string} id */
const sessionPath = (id, rest = "") => `/v1/sessions/${segment(id)}${rest}`;

/** @param {string | number} id */
const alarmPath = (id, rest = "") => `/v1/alarms/${segment(id)}${rest}`;

/** @param {Json} [options] */
function asQuery({ labels = {}, signal, ...query } = {}) {
  const label = query.label ?? Object.entries(labels).map((pair) => pair.join("="));
  return { query: { ...query, label }, signal };
}

/** A file that changed on disk fails an upload just as a dead server does. @param {Blob} file */
async function checkReadable(file) {
  try {
    await (file.size ? file.slice(0, 1) : file).arrayBuffer();
  } catch {
    const name = /** @type {File} */ (file).name ?? "the file";
    const message = `${name} has changed or moved since it was chosen, or is a folder`;
    throw new PhasewatchError("file_changed", message);
  }
}

export class Client {
  /** @param {string | URL} [baseUrl] @param {{token?: string | null}} [options] */
  constructor(baseUrl = "http://127.0.0.1:8000", { token } = {}) {
    const address = String(baseUrl).includes("://") ? baseUrl : `http://${baseUrl}`;
    this.baseUrl = new URL(address).href.replace(/^ws/, "http").replace(/\/$/, "");
    this.token = token;
  }

  /** An array repeats its parameter. @param {string} path @param {Json} [query] */
  url(path, query = {}) {
    const given = Object.entries(query)
      .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
      .filter(([, value]) => value !== undefined && value !== null)
      .map(([name, value]) => [name, value instanceof Date ? toSeconds(value) : value]);
    return this.baseUrl + path + (given.length ? `?${new URLSearchParams(given)}` : "");
  }

  /**
   * Makes any call, and throws a PhasewatchError unless it succeeds.
   * @param {string} method @param {string} path
   * @param {{query?: Json, json?: unknown, body?: BodyInit, signal?: AbortSignal}} [options]
   */
  async request(method, path, { query, json, body, signal } = {}) {
    if (this.token && !/^[!-~]+$/.test(this.token))
      throw new PhasewatchError("unauthorized", "a token is printable ASCII with no spaces", {
        status: 401,
      });
    const headers = new Headers(this.token ? { authorization: `Bearer ${this.token}` } : {});
    if (json ?? (body && !(body instanceof FormData)))
      headers.set("content-type", json ? "application/json" : "application/octet-stream");
    const options = { method, headers, signal, body: json ? JSON.stringify(json) : body };
    const response = await fetch(this.url(path, query), options).catch((error) => {
      if (error.name === "AbortError") throw error;
      throw new PhasewatchError(
        "unreachable",
        `cannot reach ${this.baseUrl}: ${error.cause?.message ?? error.message}`,
      );
    });
    if (response.ok) return response;
    const { status } = response;
    const problem = await response.json().catch(() => ({}));
    const message = problem.detail ?? `${this.baseUrl} answered ${status} ${response.statusText}`;
    throw new PhasewatchError(problem.code ?? "http_error", message, { ...problem, status });
  }

  /** @param {Parameters<Client["request"]>} call @returns {Promise<Json>} */
  async #json(...call) {
    return (await this.request(...call)).json();
  }

  /** @param {string} path @param {Json} [options] A query, with `labels` and `signal`. */
  #ask(path, options, method = "GET") {
    return this.#json(method, path, asQuery(options));
  }

  /**
   * @overload
   * @param {string} id
   * @param {StreamOptions & {channels: string[]} & Listeners<Float64Array[]>} options
   * @returns {Stream<Float64Array[]>}
   */
  /**
   * @template [Column=Float64Array]
   * @overload
   * @param {string} id @param {StreamOptions & Listeners<Column>} [options]
   * @returns {Stream<Column>}
   */
  /** @param {string} id @param {StreamOptions & Listeners<any>} [options] @returns {Stream<any>} */
  stream(id, options = {}) {
    return new Stream(this, sessionPath(id, "/stream"), options);
  }

  /**
   * @template [Column=Float64Array]
   * @param {string} id @param {Listeners<Column> & {since?: number}} [options]
   */
  watch(id, options = {}) {
    return new Watch(this, sessionPath(id, "/watch"), options);
  }

  /** @param {SessionFilter & {trace?: boolean, after?: string, limit?: number}} [query] */
  sessions(query) {
    return this.#ask("/v1/sessions", query);
  }

  /** @param {string} id @param {Abortable} [options] */
  session(id, options) {
    return this.#ask(sessionPath(id), options);
  }

  /** @param {Json} [json] `id`, `channels`, `inputs`, `rate`, `labels`, `model`, `monitor`, `expires` */
  createSession(json = {}) {
    return this.#json("POST", "/v1/sessions", { json });
  }

  /** @param {string} id @param {Amendment} json */
  updateSession(id, json) {
    return this.#json("PATCH", sessionPath(id), { json });
  }

  /** @param {string} id */
  async deleteSession(id) {
    await this.request("DELETE", sessionPath(id));
  }

  /** Deletes every session that passes the filter, which may not be empty. @param {SessionFilter} filter */
  deleteSessions(filter) {
    return this.#ask("/v1/sessions", filter, "DELETE");
  }

  /** @param {string} id @param {Rows} values @param {{index?: number, times?: ArrayLike<Time>}} [options] */
  async postSamples(id, values, { index, times } = {}) {
    const frame = { index, values: toList(values), times: toTimes(times) };
    const json = index === undefined && !times ? frame.values : frame;
    return this.#json("POST", sessionPath(id, "/samples"), { json });
  }

  /**
   * @param {string} id
   * @param {Abortable & {start?: number | string, stop?: number, limit?: number, from?: Time, to?: Time, channel?: string | string[], points?: number, late?: boolean}} [query]
   */
  history(id, query) {
    return this.#ask(sessionPath(id, "/history"), query);
  }

  /** @param {string} id @param {Abortable & {offset?: number, limit?: number}} [query] */
  events(id, query) {
    return this.#ask(sessionPath(id, "/events"), query);
  }

  /**
   * @param {string} id
   * @param {Abortable & {after?: number, before?: number, limit?: number, channel?: string}} [query]
   */
  windows(id, query) {
    return this.#ask(sessionPath(id, "/windows"), query);
  }

  /** @param {string} id @param {Abortable & {steps?: number | string}} [query] */
  forecast(id, query) {
    return this.#ask(sessionPath(id, "/forecast"), query);
  }

  /** @param {string} id @param {Abortable & {channel?: string}} [query] */
  fidelity(id, query) {
    return this.#ask(sessionPath(id, "/fidelity"), query);
  }

  /** @param {AlarmFilter & {order?: "time" | "attention", after?: string | number, limit?: number}} [query] */
  alarms(query) {
    return this.#ask("/v1/alarms", query);
  }

  /** Every alarm that passes the filter, as CSV. @param {AlarmFilter} [filter] */
  async exportAlarms(filter) {
    return (await this.request("GET", "/v1/alarms.csv", asQuery(filter))).blob();
  }

  /** How many each session has, the worst first. @param {AlarmFilter & {limit?: number}} [query] */
  alarmCounts(query) {
    return this.#ask("/v1/alarms/counts", query);
  }

  /** @param {string | number} id @param {Abortable} [options] */
  alarm(id, options) {
    return this.#ask(alarmPath(id), options);
  }

  /**
   * With `outage`, also the alarms of the sessions that fell silent together with its own.
   * @param {string | number} id @param {Signature & {outage?: boolean}} [options]
   */
  acknowledge(id, { outage, ...json } = {}) {
    return this.#json("POST", alarmPath(id, "/acknowledge"), { json, query: { outage } });
  }

  /** @param {string | number} id @param {{outage?: boolean}} [query] */
  unacknowledge(id, query) {
    return this.#json("DELETE", alarmPath(id, "/acknowledge"), { query });
  }

  /**
   * "normal" ends an alarm and teaches it. A "fault" is never learnt.
   * @param {string | number} id @param {"normal" | "fault"} label @param {Signature} [signature]
   */
  giveFeedback(id, label, signature) {
    return this.#json("POST", alarmPath(id, "/feedback"), { json: { ...signature, label } });
  }

  /** @param {string | number} id */
  removeFeedback(id) {
    return this.#json("DELETE", alarmPath(id, "/feedback"));
  }

  /** @param {{labels?: Record<string, string>, session?: string, duration: string}} json */
  mute(json) {
    return this.#json("POST", "/v1/mutes", { json });
  }

  /** @param {Abortable} [options] */
  mutes(options) {
    return this.#ask("/v1/mutes", options);
  }

  /** @param {string | number} id */
  async unmute(id) {
    await this.request("DELETE", `/v1/mutes/${segment(id)}`);
  }

  /** @param {string} path @param {Rows} values @param {AnalysisOptions} options */
  async #analyse(path, values, { signal, times, ...options }) {
    const json = { ...options, values: toList(values), times: toTimes(times) };
    return this.#json("POST", path, { json, signal });
  }

  /** @param {Rows} values @param {AnalysisOptions & {baseline?: Rows, session?: string}} [options] */
  async analyze(values, { baseline, ...options } = {}) {
    const earlier = baseline ? toList(baseline) : undefined;
    return this.#analyse("/v1/dvv", values, { ...options, baseline: earlier });
  }

  /** @param {Rows} values @param {AnalysisOptions & {window?: number | string, hop?: number | string}} [options] */
  scan(values, options = {}) {
    return this.#analyse("/v1/dvv/scan", values, options);
  }

  /** @param {string} path @param {BodyInit | File[]} given @param {FileOptions} options */
  async #upload(path, given, { signal, ...query }) {
    const files = /** @type {File[]} */ ([given].flat());
    for (const file of files) if (file instanceof Blob) await checkReadable(file);
    const form = new FormData();
    if (files.length > 1) for (const file of files) form.append("file", file);
    const body = files.length > 1 ? form : files[0];
    return this.#json("POST", path, { query: { name: files[0].name, ...query }, body, signal });
  }

  /** @param {BodyInit | File[]} body A file, or those of one recording. @param {FileOptions} [options] */
  readFile(body, options = {}) {
    return this.#upload("/v1/files/read", body, options);
  }

  /**
   * Reads and scans, and also gives the report.
   * @param {BodyInit | File[]} body
   * @param {FileOptions & {reference?: number | string | Time[] | null, limits?: Limits}} [options]
   */
  scanFile(body, { reference, limits, ...options } = {}) {
    const ends = [reference ?? []].flat().map((end) => (end instanceof Date ? end.toJSON() : end));
    const normal = { reference: ends.join() || null, limits: JSON.stringify(limits) };
    return this.#upload("/v1/files/scan", body, { ...options, ...normal });
  }

  /** @param {string} id */
  async exportSession(id) {
    return (await this.request("GET", sessionPath(id, "/export"))).blob();
  }

  /** @param {BodyInit} body @param {{id?: string}} [query] */
  importSession(body, query) {
    return this.#json("POST", "/v1/sessions/import", { query, body });
  }
}
