// The JavaScript client's own surface, against the server at SERVER_URL.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import test from "node:test";
import { Client, PhasewatchError } from "../../clients/javascript/phasewatch.js";

const client = new Client(process.env.SERVER_URL, { token: process.env.SERVER_TOKEN });
const chaos = [0.3];
while (chaos.length < 45_000) chaos.push(3.99 * chaos.at(-1) * (1 - chaos.at(-1)));

test("concurrent calls each get their own predictions, even before connecting", async () => {
  const { id } = await client.createSession({ model: { kind: "linear" }, monitor: null });
  await client.postSamples(id, [0.5, NaN]);
  const states = [];
  const stream = client.stream(id, { onState: (state) => states.push(state) });
  const [first, none, rest] = await Promise.all([
    stream.update(chaos[0]),
    stream.run([]),
    stream.run(Float64Array.from(chaos.slice(1))),
  ]);
  await stream.close();
  const history = await client.history(id, { limit: 50_000 });
  assert.deepEqual(history.values, [0.5, null, ...chaos]);
  assert.deepEqual([first, ...none.next, ...rest.next], history.next.slice(2));
  assert.deepEqual([rest.index, stream.index, stream.stored], [3, 45_002, 45_002]);
  assert.deepEqual(states, ["connecting", "open", "closed"]);
});

test("a bad sample sends nothing, and a failing listener fails the stream", async () => {
  const stream = client.stream(randomUUID(), { onPredictions: () => assert.fail("mine") });
  for (const bad of ["12", ["1"], [1, Infinity], [undefined], undefined, {}])
    assert.throws(() => stream.send(bad), TypeError);
  assert.equal(stream.index, 0);
  stream.send(1);
  await assert.rejects(stream.close(), (error) => error.cause.message === "mine");
});

test("a viewer starts at the present, and gets reports", async () => {
  const { id } = await client.createSession();
  await client.postSamples(id, [1, 2]);
  const parts = [];
  let viewer;
  const report = await new Promise((onReport) => {
    const onState = (state) => state === "open" && client.postSamples(id, 3);
    viewer = client.watch(id, { onState, onReport, onPredictions: (part) => parts.push(part) });
  });
  viewer.close();
  assert.equal(report.index, 3);
  assert.deepEqual(
    parts.map((part) => [part.index, ...part.values]),
    [[2, 3]],
  );
});

test("the calls on a session", async () => {
  const id = `js@${randomUUID()}`;
  await client.createSession({ id, model: { kind: "linear" } });
  await client.postSamples(id, chaos.slice(0, 2100), { index: 0 });
  assert.equal((await client.session(id)).index, 2100);
  assert.equal((await client.sessions({ after: id.slice(0, -1), limit: 1 })).sessions[0].id, id);
  assert.equal((await client.windows(id, { after: 1000 })).windows[0].index, 2000);
  assert.deepEqual(await client.events(id), { events: [], total: 0 });
  const fidelity = await client.request("GET", `/v1/sessions/${id}/fidelity`);
  assert.deepEqual(await client.fidelity(id), await fidelity.json());
  const copy = await client.importSession(await client.exportSession(id), { id: `${id}:2` });
  const steps = { steps: 3 };
  assert.deepEqual(await client.forecast(copy.id, steps), await client.forecast(id, steps));
  await client.deleteSession(id);
  await assert.rejects(client.session(id), PhasewatchError);
  await assert.rejects(client.session(id), { status: 404, code: "not_found" });
});

test("analyses and files", async () => {
  const window = Float32Array.from(chaos.slice(0, 1000));
  const answer = await client.analyze(window, { baseline: window, surrogates: 39 });
  assert.deepEqual([answer.verdict, answer.drift.changed], ["nonlinear", false]);
  assert.equal((await client.scan(window, { window: 500 })).windows.length, 2);
  const file = new File(["left,right\n1.5,7.25\n0.5,-200\n2.5,3.5\n"], "two & more.csv");
  const { values } = await client.readFile(file, { column: "right", missing: -200 });
  assert.deepEqual(values, [7.25, null, 3.5]);
  await assert.rejects(client.readFile(file), { status: 422, columns: ["left", "right"] });
  const both = await client.readFile(file, { column: "*", missing: [-200, 1.5], rate: 2 });
  assert.deepEqual(
    [both.values.flat(), both.times],
    [
      [null, 7.25, 0.5, null, 2.5, 3.5],
      [0, 0.5, 1],
    ],
  );
  assert.match((await client.scanFile(file, { column: "*" })).report, /two &amp; more\.csv/);
});

for (const binary of [true, false])
  test(`rows of channels and inputs, with times, as ${binary ? "binary" : "JSON"}`, async () => {
    const id = `plant/2#CDU?ns=2;s=${randomUUID()} 100%`;
    const setup = { channels: ["level", "flow, in"], inputs: ["pump"], rate: 2, model: "linear" };
    const stream = client.stream(id, { ...setup, binary });
    const rows = chaos.slice(0, 1500).map((value, i) => [value, i % 7 ? -value : null, i]);
    const times = rows.map((_, i) => 1.7e9 + i / 2 + (i > 700 ? 60 : 0));
    const whole = await stream.run(rows, { times });
    for (const bad of [[1, 2, 3], [[1, 2]], [{ lever: 1 }]])
      assert.throws(() => stream.send(bad), TypeError);
    assert.throws(() => stream.send([[1, 2, 3]], { times: ["2024-01-01T00:00:00"] }), TypeError);
    assert.throws(() => stream.send([[1, 2, 3]], { times: [1.7e9] }), { code: "out_of_order" });
    const last = await stream.update(
      { pump: 1, level: 2 },
      { time: "2024-01-01T01:00:00.25+01:00" },
    );
    await stream.close();

    const history = await client.history(id);
    assert.deepEqual(history.values, [...rows, [2, null, 1]]);
    assert.deepEqual(history.times, [...times, 1704067200.25]);
    assert.deepEqual(
      history.next,
      [...whole.next, last].map((row) => [...row]),
    );
    const range = { from: new Date(1000 * times[10]), to: times[20] - 0.1, channel: "level" };
    const { least, greatest } = await client.history(id, { ...range, points: 1 });
    const levels = chaos.slice(10, 20);
    assert.deepEqual([least, greatest].flat(2), [Math.min(...levels), Math.max(...levels)]);
    const { lower, upper, values } = await client.forecast(id, { steps: "2s" });
    assert.ok(values.length === 4 && lower[3][1] < values[3][1] && values[3][1] < upper[3][1]);
    await assert.rejects(client.stream(id).update(1), { code: "invalid" });
  });

test("alarms, mutes, settings and filters", async () => {
  const labels = { site: randomUUID(), "area name": "a=b" };
  const { id } = await client.createSession({ labels, model: { kind: "linear" } });
  const alarms = [];
  const stream = client.stream(id, { onAlarm: (alarm) => alarms.push(alarm) });
  stream.send([...chaos.slice(0, 600), ...Array(150).fill(0.5), ...chaos.slice(600, 1500)]);
  await stream.close();
  const stuck = alarms.filter((alarm) => alarm.id === alarms[0].id);
  assert.deepEqual(
    [stuck[0].state, stuck.at(-1).state, stuck.at(-1).kind],
    ["open", "ended", "stuck"],
  );

  await client.acknowledge(stuck[0].id);
  const mute = await client.mute({ labels, duration: "1h" });
  const [listed] = (await client.alarms({ labels, state: "acknowledged" })).alarms;
  assert.equal((await client.unacknowledge(listed.id)).acknowledged, false);
  const { feedback } = await client.giveFeedback(listed.id, "fault", { by: "Kim" });
  assert.deepEqual([feedback.label, feedback.by], ["fault", "Kim"]);
  assert.equal((await client.removeFeedback(listed.id)).feedback, null);
  assert.equal((await client.alarmCounts({ labels })).sessions[0].session, id);
  assert.match(await (await client.exportAlarms({ labels, kind: "stuck" })).text(), /,stuck,/);
  assert.deepEqual([listed.id, listed.muted], [stuck[0].id, true]);
  assert.ok((await client.mutes()).mutes.some((other) => other.id === mute.id));
  await client.unmute(mute.id);
  assert.equal((await client.alarm(listed.id)).muted, false);

  const changed = await client.updateSession(id, { monitor: { sensitivity: "low" } });
  assert.equal(changed.monitor.sensitivity, "low");
  assert.equal((await client.sessions({ labels })).total, 1);
  await assert.rejects(client.deleteSessions({ labels: {} }), { code: "invalid" });
  await assert.rejects(client.deleteSession(".."), { code: "invalid" });
  assert.deepEqual(await client.deleteSessions({ labels }), { deleted: 1 });
});
