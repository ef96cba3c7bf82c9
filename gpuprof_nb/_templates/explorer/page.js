// The offline page. It answers the view's requests from what was saved with it.

const saved = JSON.parse(document.getElementById("answers").textContent);

function isFound({ names }, row, search) {
  const wanted = search.toLowerCase();
  return row.keys[0].includes(wanted) || names[row.code].toLowerCase().includes(wanted);
}

function savedPage({ table, search, window, page, column, descending }) {
  const sheet = saved.tables[table];
  const overlaps = ({ span }) => !window || !span || (span[1] >= window[0] && span[0] <= window[1]);
  const rows = sheet.rows.filter((row) => isFound(sheet, row, search) && overlaps(row));
  rows.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return ((a > b) - (a < b)) * (descending ? -1 : 1);
  });
  const size = saved.opening.pageRows;
  const whole = window && table === "summary" ? "These figures cover the whole profile. " : "";
  return {
    headings: sheet.headings,
    rows: rows.slice(page * size, (page + 1) * size),
    page,
    count: rows.length,
    caption: whole + sheet.caption,
  };
}

// A bar is known only by its longest event, so that event's name decides whether it is lit.
function savedFigure({ search, window, pick }) {
  const { data, layout } = saved.figure;
  const summary = saved.tables.summary;
  const found = search ? summary?.rows.filter((row) => isFound(summary, row, search)) : null;
  const codes = pick ? [pick.row] : found?.map((row) => row.code);
  const lit = new Set(codes);
  const dimmed = (trace) => {
    if (!codes || !saved.workNouns.includes(trace.meta)) return trace;
    const opacity = trace.customdata.map(([code]) => (lit.has(code) ? 1 : 0.3));
    return { ...trace, marker: { ...trace.marker, opacity } };
  };
  const copy = structuredClone(layout);
  if (window) copy.xaxis.range = [...window];
  return { figure: { data: data.map(dimmed), layout: copy } };
}

function savedPick({ pick, bar }) {
  let code;
  if (bar) code = saved.workNouns.includes(bar[0]) ? bar[1] : undefined;
  else if (pick.table === "summary") code = pick.row;
  else if (pick.table === "kernels") {
    code = saved.tables.kernels.rows.find((row) => row.pick.row === pick.row).code;
  }
  const name = saved.tables.summary?.names[code];
  if (name === undefined) return {};
  const details = { title: "Kernel", name, groups: [] };
  return saved.picked[code] ?? { pick: { table: "summary", row: code }, label: "Lit", details };
}

const savedFlame = ({ by }) => saved.flames[by] ?? Object.values(saved.flames)[0];

const answers = { page: savedPage, figure: savedFigure, pick: savedPick, flame: savedFlame };
explore(
  window.Plotly,
  document.querySelector(".gpuprof"),
  async (request) => answers[request.want](request),
  { ...saved.opening, figure: saved.figure && savedFigure({}).figure },
);
