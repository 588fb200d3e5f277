// What a link does in states that a real server passes through too rarely or too slowly.
import assert from "node:assert/strict";
import test from "node:test";
import { Client } from "../../clients/javascript/phasewatch.js";

/** Each connection plays the next script: frames to receive, or a close code. */
function serve(...scripts) {
  const urls = [];
  globalThis.WebSocket = class {
    constructor(url) {
      urls.push(new URL(url));
      const play = (step) =>
        typeof step === "number"
          ? this.onclose({ code: step })
          : this.onmessage({ data: JSON.stringify(step) });
      setTimeout(() => scripts.shift().forEach(play));
    }
    send() {}
    close() {}
  };
  return urls;
}

const ready = (created) => ({ type: "ready", index: 0, stored: 0, created });

const failure = (options) =>
  new Promise((resolve) => {
    const onState = (state, error) => state === "failed" && resolve(error.code);
    new Client().watch("pump", { onState, ...options });
  });

test("a stream waits for a server that is starting, also if it gets ready in between", async () => {
  serve([1006], [1006], [1006], [ready("monday")]);
  const starting = () => Response.json({ code: "starting", detail: "compiling" }, { status: 503 });
  const answers = [starting(), starting()];
  globalThis.fetch = async () => answers.shift() ?? Response.json({});
  const stream = new Client().stream("pump");
  await stream.ready();
  stream.abort();
});

test("a token that may only send is not taken for a refused one", async () => {
  serve([ready("monday"), 1012], [1006], [1006], [ready("monday"), 4409]);
  const limited = () => Response.json({ code: "forbidden", detail: "limited" }, { status: 403 });
  globalThis.fetch = async (url) => (url.endsWith("/readyz") ? Response.json({}) : limited());
  const error = await new Promise((resolve) => {
    const onState = (state, error) => state === "failed" && resolve(error);
    new Client(undefined, { token: "send-1" }).stream("pump", { onState });
  });
  assert.equal(error.code, "superseded");
});

test("a silence without limit never ends a link", async () => {
  const urls = serve([ready("monday")], [ready("monday")]);
  const watch = new Client().watch("pump", { silence: Infinity });
  await new Promise((resolve) => setTimeout(resolve, 200));
  watch.close();
  assert.equal(urls.length, 1);
});

test("a viewer leaves a silent link, and tells a new session from the old one", async () => {
  const urls = serve([ready("monday")], [ready("monday")], [ready("tuesday")]);
  assert.equal(await failure({ silence: 0.3 }), "not_found");
  assert.equal(urls.length, 3);
  assert.equal(Number(urls[0].searchParams.get("heartbeat")), 0.1);
});

test("a replay repeats no finding, while revisions and other channels' findings pass", async () => {
  const alarm = (kind, end) => ({ type: "alarm", id: "7", kind, channels: [], end });
  const reading = (channel) => ({ type: "nature", index: 1000, channel });
  serve(
    [ready("monday"), alarm("anomaly", null), reading("level"), 1012],
    [ready("monday"), alarm("anomaly", null), reading("level"), reading("flow"), 1012],
    [ready("monday"), alarm("stuck", null), alarm("stuck", 9), 1012],
    [ready("monday"), alarm("stuck", null), alarm("stuck", 9), 4404],
  );
  const seen = [];
  await failure({
    onAlarm: ({ kind, end }) => seen.push(`${kind} ${end}`),
    onNature: ({ channel }) => seen.push(channel),
  });
  assert.deepEqual(seen, ["anomaly null", "level", "flow", "stuck null", "stuck 9"]);
});

test("acknowledging an alarm that is long over does not raise it again", async () => {
  const alarm = (id, end) => ({ type: "alarm", id, end, acknowledged: true });
  serve([{ ...ready("monday"), index: 100 }, alarm("old", 9), alarm("new", 120), 4404]);
  const seen = [];
  await failure({ onAlarm: ({ id }) => seen.push(id) });
  assert.deepEqual(seen, ["new"]);
});

const ending = (options, client = new Client()) =>
  new Promise((resolve) => {
    const onState = (state, error) => state === "failed" && resolve(error.code);
    client.stream("pump", { onState, ...options });
  });

test("a stream does not go on with columns that were changed while it was away", async () => {
  const columns = (channels, inputs) => ({ ...ready("monday"), channels, inputs });
  serve([columns(["a"], ["b"]), 1012], [columns(["b"], ["a"])]);
  assert.equal(await ending(), "superseded");
});

test("a token beyond Latin-1 is refused like any other", async () => {
  serve([1006]);
  assert.equal(await ending({}, new Client(undefined, { token: "ключ" })), "unauthorized");
});

test("an onState that throws fails the stream", async () => {
  serve([ready("monday"), 1012]);
  const onState = (state) => assert.notEqual(state, "reconnecting");
  const stream = new Client().stream("pump", { onState });
  await assert.rejects(stream.update(1), { code: "listener_failed" });
});

test("times in milliseconds are refused before the server would end the stream", () => {
  const stream = new Client().stream("pump");
  assert.throws(() => stream.send(1, { times: [Date.now()] }), /not milliseconds/);
  stream.abort();
});
