// plotly makes an SVG element for each bar, which is slow for thousands. This redraws the narrow
// bars of a crowded row as one path for each colour, under an unseen line that takes the hovers.

const CROWDED_BARS = 150;
const NARROW_SHARE = 1 / 150;

function withNarrowBarsAsPaths(data, [left, right]) {
  const narrowest = (right - left) * NARROW_SHARE;
  return data.flatMap((trace) => {
    if (trace.type !== "bar" || trace.x.length < CROWDED_BARS) return [trace];
    const rows = [...trace.x.keys()];
    const narrow = rows.filter((row) => trace.x[row] < narrowest);
    const wide = rows.filter((row) => trace.x[row] >= narrowest);
    return [...pathsOf(trace, narrow), hoverLineOf(trace, narrow), barsAt(trace, wide)];
  });
}

function barsAt(value, rows) {
  if (Array.isArray(value)) return rows.map((row) => value[row]);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, barsAt(part, rows)]));
}

function pathsOf(trace, rows) {
  const paths = new Map();
  for (const row of rows) {
    const colour = trace.marker.color[row];
    if (!paths.has(colour)) paths.set(colour, { x: [], y: [] });
    const [start, floor] = [trace.base[row], trace.y[row]];
    const [end, top] = [start + trace.x[row], floor + trace.width[row]];
    // Joined along the floor, since a gap in the data would start another element.
    paths.get(colour).x.push(start, start, end, end);
    paths.get(colour).y.push(floor, top, top, floor);
  }
  return [...paths].map(([colour, points]) => ({
    ...points,
    type: "scatter",
    mode: "lines",
    line: { width: 0, simplify: false },
    fill: "toself",
    fillcolor: colour,
    opacity: trace.marker.opacity ?? 1,
    hoverinfo: "skip",
  }));
}

function hoverLineOf(trace, rows) {
  const { hovertext, customdata } = barsAt(trace, rows);
  return {
    type: "scatter",
    mode: "lines",
    line: { width: 0 },
    x: rows.map((row) => trace.base[row] + trace.x[row] / 2),
    y: rows.map((row) => trace.y[row] + trace.width[row] / 2),
    hoverinfo: "text",
    hovertext,
    customdata,
    meta: trace.meta,
  };
}
