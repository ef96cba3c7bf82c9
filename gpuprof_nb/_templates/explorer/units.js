// Figures as `_model/units.py` writes them.

const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const SYMBOLS = { byte: "B", "byte/s": "B/s", flop: "FLOP", "flop/s": "FLOP/s", Hz: "Hz", W: "W" };
const REPLAYED = "†";

// An exact half goes to the even neighbour, as in Python.
function fixed(value, decimals) {
  const [, kept, rest] = value.toFixed(decimals + 40).match(/^(.*?)\.?(\d{40})$/) ?? [];
  return /^50*$/.test(rest) && kept.at(-1) % 2 === 0 ? kept : value.toFixed(decimals);
}

const grouped = (value) => fixed(value, 0).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (count, noun, plural = `${noun}s`) => `${grouped(count)} ${count === 1 ? noun : plural}`;
const timeUnit = (ns) => TIME_UNITS.find(([scale]) => Math.abs(ns) >= scale * 0.9995) ?? TIME_UNITS[3];

function number(value) {
  const size = Math.abs(value);
  if (size >= 100 && size < 1e15) return grouped(value);
  if (size < 1e-4 || !(size < 1e15)) return String(Number(value.toPrecision(3)));
  return String(Number(fixed(value, 2 - Math.floor(Math.log10(size)))));
}

function duration(ns) {
  const [scale, symbol] = timeUnit(ns);
  return `${number(ns / scale)} ${symbol}`;
}

function instant(ns) {
  const [scale, symbol] = timeUnit(ns);
  return `${Number((ns / scale).toPrecision(9))} ${symbol}`;
}

function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${fixed(share * 100, 0)}%`;
}

function quantity(value, unit) {
  if (unit === "ns") return duration(value);
  if (unit === "%") return value > 0 && value < 0.1 ? "<0.1%" : `${number(value)}%`;
  if (!Object.hasOwn(SYMBOLS, unit)) return `${number(value)} ${unit}`.trimEnd();
  const power = [1, 2, 3, 4, 5, 6].filter((step) => Math.abs(value) >= 0.9995 * 1000 ** step).length;
  return `${number(value / 1000 ** power)} ${["", ..."kMGTPE"][power]}${SYMBOLS[unit]}`;
}
