/** The demo's plant: six units, whose sensors are generated, and five of which go wrong. */

export const RATE = 50; // rows a second: slow enough for the eye to follow
export const PAST = 3000; // rows that the plant has run before the demo, from which it is learnt
export const LENGTH = PAST + 60 * RATE;

const AR4 = [1.79, -1.85, 1.27, -0.41]; // the linear process of the PRNN paper
const SETTLE = 200;

/** Standard normal numbers, by Box and Muller from Park and Miller's generator. */
function normals(seed) {
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

function standardised(values) {
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  const variance = values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / values.length;
  return values.map((value) => (value - mean) / Math.sqrt(variance));
}

function autoregression(weights, seed) {
  const [normal, values] = [normals(seed), weights.map(() => 0)];
  while (values.length < SETTLE + LENGTH)
    values.push(weights.reduce((sum, weight, lag) => sum + weight * values.at(-1 - lag), normal()));
  return standardised(values.slice(SETTLE));
}

/** The Mackey-Glass equation with a delay of 30, by Euler's method, sampled every 6 time units. */
function mackeyGlass(seed) {
  const [step, delay, stride, normal] = [0.25, 120, 24, normals(seed)];
  const x = Array(delay + 1).fill(1.2);
  while (x.length < (SETTLE + LENGTH) * stride) {
    const [now, then] = [x.at(-1), x.at(-1 - delay)];
    x.push(now + step * ((0.2 * then) / (1 + then ** 10) - 0.1 * now));
  }
  const samples = x.filter((_, i) => i % stride === 0).slice(SETTLE);
  return standardised(samples).map((value) => value + 0.02 * normal());
}

const wandering = (seed) => autoregression([1.5, -0.6], seed);

const cycling = (period, seed) =>
  wandering(seed).map((noise, row) => 1.4 * Math.sin((2 * Math.PI * row) / period) + 0.1 * noise);

const sensor = (level, size, values) => values.map((value) => level + size * value);

/** The values up to row `onset`, and then what `fault(value, row)` makes of them. */
const failing = (values, onset, fault) =>
  values.map((value, row) => (row < onset ? value : fault(value, row)));

/** The row at so many seconds into the demo. */
export const rowAt = (seconds) => PAST + RATE * seconds;

/** A pump that is told to stop now and then, last at row `stop`, and trips at row `trip`. */
function pump(stop, trip) {
  const stops = [350, 900, 1300, 1950, 2500, stop];
  const stopped = (row) => stops.some((start) => row >= start && row < start + 3 * RATE);
  const running = Array.from({ length: LENGTH }, (_, row) => Number(!stopped(row)));
  let speed = 1;
  const speeds = running.map((on, row) => (speed += 0.3 * ((row < trip ? on : 0) - speed)));
  const following = (level, size, seed) =>
    wandering(seed).map((noise, row) => level * speeds[row] + size * noise);
  return { flow: following(76, 0.8, 11), pressure: following(4.2, 0.05, 12), running };
}

/**
 * Each unit has `events`, which begin `after` so many seconds of the demo, and its `channels` given
 * the rows at which they do. An event that is `harmless` should raise nothing.
 */
export const UNITS = [
  {
    name: "feed-pump",
    area: "utilities",
    inputs: ["running"],
    events: [
      { after: 2, text: "It is told to stop", harmless: true },
      { after: 9, text: "It trips" },
    ],
    channels: pump,
  },
  {
    name: "fan",
    area: "utilities",
    limits: { vibration: [null, 7.1] },
    events: [{ after: 0, text: "A bearing wears towards its limit" }],
    channels: (onset) => ({
      vibration: failing(
        sensor(2.8, 0.08, autoregression([0.5], 13)),
        onset,
        (value, row) => value + (4 * (row - onset)) / (LENGTH - onset),
      ),
      speed: sensor(1480, 2, wandering(14)),
    }),
  },
  {
    name: "buffer-tank",
    area: "process",
    events: [{ after: 6, text: "A level sensor freezes" }],
    channels(onset) {
      const level = cycling(240, 21);
      return {
        level: sensor(
          62,
          6,
          failing(level, onset, () => level[onset]),
        ),
        temperature: sensor(41, 0.3, wandering(22)),
      };
    },
  },
  {
    name: "boiler",
    area: "utilities",
    events: [{ after: 13, text: "Steam pressure falls" }],
    channels: (onset) => ({
      steam: sensor(
        12.5,
        0.08,
        failing(wandering(31), onset, (value) => value - 9),
      ),
      "flue gas": sensor(182, 1.2, cycling(150, 32)),
    }),
  },
  {
    name: "reactor",
    area: "process",
    events: [{ after: 12, text: "A loop turns nonlinear" }],
    channels(onset) {
      const chaos = mackeyGlass(41);
      const share = (row) => Math.min(1, (row - onset) / RATE); // so that there is no jump
      return {
        feed: sensor(
          30,
          1.1,
          failing(
            autoregression(AR4, 1),
            onset,
            (value, row) => value + share(row) * (chaos[row] - value),
          ),
        ),
      };
    },
  },
  {
    name: "chiller",
    area: "utilities",
    events: [],
    channels: () => ({
      supply: sensor(6.5, 0.4, cycling(120, 51)),
      return: sensor(12, 0.2, wandering(52)),
    }),
  },
];
