// Runs the stream calls that arrive on stdin, and reports results and callbacks on stdout.
import { createInterface } from "node:readline";
import { Client } from "../../clients/javascript/phasewatch.js";

const [url, name, json] = process.argv.slice(2);
const { token, viewer, alarms, ...options } = JSON.parse(json);
const plain = (_, value) => (value instanceof Float64Array ? Array.from(value) : value);
const tell = (kind) => (content) => console.log(JSON.stringify([kind, content], plain));
const listeners = {
  onPredictions: tell("predictions"),
  onNature: tell("nature"),
  onDrift: tell("drift"),
  onAlarm: alarms && tell("alarm"),
  onState: (state, error) => state === "failed" && tell("failed")(error.code),
};
const client = new Client(url, { token });
const link = viewer
  ? client.watch(name, { ...viewer, ...listeners })
  : client.stream(name, { ...options, ...listeners });

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...given] = JSON.parse(line);
  try {
    await link[method](...given);
    tell("result")(null);
  } catch ({ code, message, status }) {
    tell("result")({ code, message, status });
  }
}
if (viewer) link.close();
else link.abort();
