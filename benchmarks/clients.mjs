// The JavaScript half of `python -m benchmarks.clients`: URL SESSION binary|json|single < float64s
import { readFileSync } from "node:fs";
import { Client } from "../clients/javascript/phasewatch.js";

const [url, session, mode] = process.argv.slice(2);
const flat = new Float64Array(new Uint8Array(readFileSync(0)).buffer);
const stream = new Client(url).stream(session, { binary: mode !== "json" });
await stream.ready();
const width = stream.channels?.length;
const row = (_, i) => flat.subarray(i * width, (i + 1) * width);
const values = width ? Array.from({ length: flat.length / width }, row) : flat;

const times = [];
for (const part of mode === "single" ? values : [values]) {
  const start = performance.now();
  await (mode === "single" ? stream.update(part) : stream.run(part));
  times.push((performance.now() - start) / 1000);
}
await stream.close();
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
