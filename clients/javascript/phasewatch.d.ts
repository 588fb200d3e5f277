/** The phasewatch client for browsers and Node: REST calls, and sockets that resume themselves. */
export type Json = Record<string, any>;
export type Samples = number | null | ArrayLike<number | null>;
export type Row = ArrayLike<number | null> | Record<string, number | null>;
export type Rows = Samples | Row[];
export type Time = number | string | Date;
export type Field = "values" | "next" | "lower" | "upper" | "score";
export type State = "connecting" | "open" | "reconnecting" | "closed" | "failed";
export type Message = string | ArrayBuffer | number;
export type Abortable = {
    signal?: AbortSignal;
};
export type Filter = Abortable & {
    labels?: Record<string, string>;
    text?: string;
    state?: string;
};
export type SessionFilter = Filter & {
    attention?: boolean;
};
export type AlarmSubject = {
    session?: string;
    kind?: string;
    channel?: string;
    outage?: string;
};
export type AlarmBounds = {
    since?: Time;
    until?: Time;
    min_severity?: number;
    acknowledged?: boolean;
};
export type AlarmFilter = Filter & AlarmSubject & AlarmBounds;
export type Signature = {
    by?: string;
    comment?: string;
};
export type Amendment = {
    labels?: Record<string, string>;
    model?: Json;
    /**
     * Such as `sensitivity`, `reference` and `limits`.
     */
    monitor?: Json | null;
    /**
     * The columns that explain the others.
     */
    inputs?: string[];
    /**
     * The channels that are no longer watched.
     */
    retired?: string[];
    /**
     * A channel's kind, in place of the one found.
     */
    kinds?: Record<string, string>;
};
export type AnalysisOptions = Abortable & Json & {
    times?: ArrayLike<Time>;
};
export type FileOptions = Abortable & Json & {
    name?: string;
    column?: OneOrMore;
    missing?: OneOrMore;
};
export type Limits = Record<string, [low: number | null, high: number | null]>;
export type OneOrMore = string | number | (string | number)[];
export type Predictions<Column = Float64Array> = {
    index: number;
    times?: Float64Array;
} & Record<Field, Column>;
export type Listeners<Column = Float64Array> = {
    onPredictions?: (predictions: Predictions<Column>) => void;
    /**
     * Called as an alarm opens, is revised and ends.
     */
    onAlarm?: (alarm: Json) => void;
    onNature?: (reading: Json) => void;
    onDrift?: (event: Json) => void;
    /**
     * Gains and weights; only viewers get them.
     */
    onReport?: (report: Json) => void;
    /**
     * "failed" is final.
     */
    onState?: (state: State, error?: PhasewatchError) => void;
    /**
     * Seconds to keep reconnecting: 600, or no limit for a viewer.
     */
    patience?: number;
    /**
     * Seconds after which a quiet link is dead: 30, or 10 for a viewer.
     */
    silence?: number;
};
export type Setup = {
    model?: string;
    channels?: string[];
    inputs?: string[];
    rate?: number;
};
export type StreamOptions = Setup & {
    binary?: boolean;
};
export declare class PhasewatchError extends Error {
    /** The server's code, or `unreachable`. */
    code: string;
    /** @type {number} The HTTP status, or 0 without one. */
    status: number;
    /** @type {string[] | undefined} The choices, when a file needs a column. */
    columns: string[] | undefined;
    /** @param {string} code @param {string} message @param {Json} [problem] */
    constructor(code: string, message: string, problem?: Json);
}
/** Unix seconds. A Date would drop the digits beyond the millisecond. @param {Time} time */
export declare function toSeconds(time: Time): number;
/**
 * Opens a socket. Returns the function that sends a frame, or closes the socket when given null.
 * @param {string} url @param {string[]} protocols @param {(message: Message) => void} receive
 * @returns {(frame: string | ArrayBuffer | null) => void}
 */
declare function dial(url: string, protocols: string[], receive: (message: Message) => void): (frame: string | ArrayBuffer | null) => void;
/** What producers and viewers share: a socket that comes back, and delivery exactly once. */
declare class Link {
    #private;
    /** @private */ private client;
    /** @private */ private path;
    /** @protected */ protected listeners: Listeners<any>;
    /** @type {State} */ state: State;
    /** @type {PhasewatchError | undefined} Why it failed. */ error: PhasewatchError | undefined;
    /** The index of the next sample whose prediction will be delivered. */ answered: number;
    /** @type {string[] | null} The session's channels, once ready; null if it has no names. */
    channels: string[] | null;
    /** @type {string[]} */ inputs: string[];
    /** @type {string | undefined} When the session was created, once ready. */ created: string | undefined;
    /** @protected @type {ReturnType<typeof dial> | undefined} */ protected socket: ReturnType<typeof dial> | undefined;
    /** @protected Whether any connection has been ready. */ protected started: boolean;
    /** @param {Client} client @param {string} path @param {Listeners<any>} listeners */
    constructor(client: Client, path: string, listeners: Listeners<any>);
    /** @protected @returns {Json} The query of the next connection. */
    protected query(): Json;
    /** @protected @param {Json} frame */
    protected handle(frame: Json): void;
    /** @protected Whether the server owes a frame. */
    protected expecting(): boolean;
    /** @protected Restarts the wait for a frame. Scripts cannot see pings, so silence must tell. */
    protected heard(): void;
    /** @protected The store is working, so the next outage gets the whole patience. */
    protected progressed(): void;
    /** @protected @param {State} state @param {PhasewatchError} [error] */
    protected enter(state: State, error?: PhasewatchError): void;
}
/**
 * A session's producer. It keeps rows until they are stored, and resends them if need be.
 * @template [Column=Float64Array]
 */
export declare class Stream<Column = Float64Array> extends Link {
    #private;
    /** The rows before this index are on the server's disk. */ stored: number;
    /** The session's index for the next row given to this stream, once it is `ready`. */ index: number;
    /** @param {Client} client @param {string} path @param {StreamOptions & Listeners<Column>} options */
    constructor(client: Client, path: string, { model, channels, inputs, rate, binary, ...listeners }: StreamOptions & Listeners<Column>);
    /** Resolves once the first connection is open. No other call needs to wait for it. */
    ready(): Promise<void>;
    /**
     * Queues samples or rows, whose predictions go to `onPredictions`. Throws if the stream has ended.
     * Await the result to keep a fast source within a million values of the store.
     * @param {Rows} values @param {{times?: ArrayLike<Time>}} [options] @returns {Promise<void>}
     */
    send(values: Rows, { times }?: {
        times?: ArrayLike<Time>;
    }): Promise<void>;
    /**
     * Sends any number of samples or rows, and resolves to their predictions.
     * @param {Rows} values @param {{times?: ArrayLike<Time>}} [options]
     * @returns {Promise<Predictions<Column>>}
     */
    run(values: Rows, options?: {
        times?: ArrayLike<Time>;
    }): Promise<Predictions<Column>>;
    /**
     * Sends one sample or row, and resolves to the prediction of the next.
     * @param {number | null | Row} value @param {{time?: Time}} [options]
     * @returns {Promise<Column extends Float64Array ? number : Float64Array>}
     */
    update(value: number | null | Row, { time }?: {
        time?: Time;
    }): Promise<Column extends Float64Array ? number : Float64Array>;
    /** Waits until everything sent so far is answered and stored, and its events have come. */
    flush(): Promise<void>;
    /** Flushes, then disconnects. */
    close(): Promise<void>;
    /** Disconnects at once. The samples from `stored` on may be lost. */
    abort(): void;
    /** @protected */
    protected query(): {
        model: string | undefined;
        channels: string[] | undefined;
        inputs: string[] | undefined;
        rate: number | undefined;
        producer: string;
    } | {
        producer: string;
        since: number;
    };
    /** @protected */
    protected expecting(): boolean;
    /** @protected @param {State} state @param {PhasewatchError} [error] */
    protected enter(state: State, error?: PhasewatchError): void;
    /** @protected @param {Json} frame */
    protected handle(frame: Json): void;
}
/** A read-only viewer of a session. */
export declare class Watch extends Link {
    #private;
    /** @param {Client} client @param {string} path @param {Listeners<any> & {since?: number}} options */
    constructor(client: Client, path: string, { since, silence, ...listeners }: Listeners<any> & {
        since?: number;
    });
    close(): void;
    /** @protected */
    protected query(): {
        since: number | undefined;
        heartbeat: number;
    };
    /** @protected @param {Json} frame */
    protected handle(frame: Json): void;
}
export declare class Client {
    #private;
    baseUrl: string;
    token: string | null | undefined;
    /** @param {string | URL} [baseUrl] @param {{token?: string | null}} [options] */
    constructor(baseUrl?: string | URL, { token }?: {
        token?: string | null;
    });
    /** An array repeats its parameter. @param {string} path @param {Json} [query] */
    url(path: string, query?: Json): string;
    /**
     * Makes any call, and throws a PhasewatchError unless it succeeds.
     * @param {string} method @param {string} path
     * @param {{query?: Json, json?: unknown, body?: BodyInit, signal?: AbortSignal}} [options]
     */
    request(method: string, path: string, { query, json, body, signal }?: {
        query?: Json;
        json?: unknown;
        body?: BodyInit;
        signal?: AbortSignal;
    }): Promise<Response>;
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
    stream(id: string, options: StreamOptions & {
        channels: string[];
    } & Listeners<Float64Array[]>): Stream<Float64Array[]>;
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
    stream<Column = Float64Array>(id: string, options?: StreamOptions & Listeners<Column>): Stream<Column>;
    /**
     * @template [Column=Float64Array]
     * @param {string} id @param {Listeners<Column> & {since?: number}} [options]
     */
    watch<Column = Float64Array>(id: string, options?: Listeners<Column> & {
        since?: number;
    }): Watch;
    /** @param {SessionFilter & {trace?: boolean, after?: string, limit?: number}} [query] */
    sessions(query?: SessionFilter & {
        trace?: boolean;
        after?: string;
        limit?: number;
    }): Promise<Json>;
    /** @param {string} id @param {Abortable} [options] */
    session(id: string, options?: Abortable): Promise<Json>;
    /** @param {Json} [json] `id`, `channels`, `inputs`, `rate`, `labels`, `model`, `monitor`, `expires` */
    createSession(json?: Json): Promise<Json>;
    /** @param {string} id @param {Amendment} json */
    updateSession(id: string, json: Amendment): Promise<Json>;
    /** @param {string} id */
    deleteSession(id: string): Promise<void>;
    /** Deletes every session that passes the filter, which may not be empty. @param {SessionFilter} filter */
    deleteSessions(filter: SessionFilter): Promise<Json>;
    /** @param {string} id @param {Rows} values @param {{index?: number, times?: ArrayLike<Time>}} [options] */
    postSamples(id: string, values: Rows, { index, times }?: {
        index?: number;
        times?: ArrayLike<Time>;
    }): Promise<Json>;
    /**
     * @param {string} id
     * @param {Abortable & {start?: number | string, stop?: number, limit?: number, from?: Time, to?: Time, channel?: string | string[], points?: number, late?: boolean}} [query]
     */
    history(id: string, query?: Abortable & {
        start?: number | string;
        stop?: number;
        limit?: number;
        from?: Time;
        to?: Time;
        channel?: string | string[];
        points?: number;
        late?: boolean;
    }): Promise<Json>;
    /** @param {string} id @param {Abortable & {offset?: number, limit?: number}} [query] */
    events(id: string, query?: Abortable & {
        offset?: number;
        limit?: number;
    }): Promise<Json>;
    /**
     * @param {string} id
     * @param {Abortable & {after?: number, before?: number, limit?: number, channel?: string}} [query]
     */
    windows(id: string, query?: Abortable & {
        after?: number;
        before?: number;
        limit?: number;
        channel?: string;
    }): Promise<Json>;
    /** @param {string} id @param {Abortable & {steps?: number | string}} [query] */
    forecast(id: string, query?: Abortable & {
        steps?: number | string;
    }): Promise<Json>;
    /** @param {string} id @param {Abortable & {channel?: string}} [query] */
    fidelity(id: string, query?: Abortable & {
        channel?: string;
    }): Promise<Json>;
    /** @param {AlarmFilter & {order?: "time" | "attention", after?: string | number, limit?: number}} [query] */
    alarms(query?: AlarmFilter & {
        order?: "time" | "attention";
        after?: string | number;
        limit?: number;
    }): Promise<Json>;
    /** Every alarm that passes the filter, as CSV. @param {AlarmFilter} [filter] */
    exportAlarms(filter?: AlarmFilter): Promise<Blob>;
    /** How many each session has, the worst first. @param {AlarmFilter & {limit?: number}} [query] */
    alarmCounts(query?: AlarmFilter & {
        limit?: number;
    }): Promise<Json>;
    /** @param {string | number} id @param {Abortable} [options] */
    alarm(id: string | number, options?: Abortable): Promise<Json>;
    /**
     * With `outage`, also the alarms of the sessions that fell silent together with its own.
     * @param {string | number} id @param {Signature & {outage?: boolean}} [options]
     */
    acknowledge(id: string | number, { outage, ...json }?: Signature & {
        outage?: boolean;
    }): Promise<Json>;
    /** @param {string | number} id @param {{outage?: boolean}} [query] */
    unacknowledge(id: string | number, query?: {
        outage?: boolean;
    }): Promise<Json>;
    /**
     * "normal" ends an alarm and teaches it. A "fault" is never learnt.
     * @param {string | number} id @param {"normal" | "fault"} label @param {Signature} [signature]
     */
    giveFeedback(id: string | number, label: "normal" | "fault", signature?: Signature): Promise<Json>;
    /** @param {string | number} id */
    removeFeedback(id: string | number): Promise<Json>;
    /** @param {{labels?: Record<string, string>, session?: string, duration: string}} json */
    mute(json: {
        labels?: Record<string, string>;
        session?: string;
        duration: string;
    }): Promise<Json>;
    /** @param {Abortable} [options] */
    mutes(options?: Abortable): Promise<Json>;
    /** @param {string | number} id */
    unmute(id: string | number): Promise<void>;
    /** @param {Rows} values @param {AnalysisOptions & {baseline?: Rows, session?: string}} [options] */
    analyze(values: Rows, { baseline, ...options }?: AnalysisOptions & {
        baseline?: Rows;
        session?: string;
    }): Promise<Json>;
    /** @param {Rows} values @param {AnalysisOptions & {window?: number | string, hop?: number | string}} [options] */
    scan(values: Rows, options?: AnalysisOptions & {
        window?: number | string;
        hop?: number | string;
    }): Promise<Json>;
    /** @param {BodyInit | File[]} body A file, or those of one recording. @param {FileOptions} [options] */
    readFile(body: BodyInit | File[], options?: FileOptions): Promise<Json>;
    /**
     * Reads and scans, and also gives the report.
     * @param {BodyInit | File[]} body
     * @param {FileOptions & {reference?: number | string | Time[] | null, limits?: Limits}} [options]
     */
    scanFile(body: BodyInit | File[], { reference, limits, ...options }?: FileOptions & {
        reference?: number | string | Time[] | null;
        limits?: Limits;
    }): Promise<Json>;
    /** @param {string} id */
    exportSession(id: string): Promise<Blob>;
    /** @param {BodyInit} body @param {{id?: string}} [query] */
    importSession(body: BodyInit, query?: {
        id?: string;
    }): Promise<Json>;
}
export {};
