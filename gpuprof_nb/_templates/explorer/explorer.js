// Links the source, the timeline, the tables and the details. `ask` reaches the kernel, or the
// answers that an offline page carries. `close` leaves the static report as it was found.

function explore(Plotly, report, ask, { html, tabs, pageRows, hasLines, figure, live }) {
  const root = element("div", { className: "gpuprof-explorer", innerHTML: html });
  const part = (name) => root.querySelector(`.gpuprof-${name}`);
  const sections = [...report.querySelectorAll("[data-tab]")];
  const source = hasLines ? report.querySelector(".gpuprof-source") : null;
  const state = { search: "", window: null, pick: null, table: null, by: null };
  const orders = {};
  const requests = {};
  let closed = false;

  // One request of each kind is in flight and only the newest waits, so typing builds no queue.
  async function refresh(want, request, show) {
    const running = requests[want];
    const mine = (requests[want] = { request, show });
    if (running) return;
    root.setAttribute("aria-busy", "true");
    for (let next = mine; next && !closed; ) {
      const reply = await ask({ want, ...next.request });
      if (requests[want] === next && !closed) {
        if (reply.error) part("error").textContent = `That failed. ${reply.error}`;
        else await Promise.resolve(next.show(reply)).catch(console.warn);
      }
      next = requests[want] === next ? null : requests[want];
    }
    delete requests[want];
    root.setAttribute("aria-busy", String(Object.keys(requests).length > 0));
  }

  const plot = timelinePlot(Plotly, report.querySelector(".gpuprof-timeline") ?? report, {
    onWindow: setWindow,
    onBar: (bar) => refresh("pick", { bar }, setPicked),
  });

  const callTable = report.querySelector(".gpuprof-flame");
  const flame = flamePlot(Plotly, callTable, {
    onMeasure: (by) => ((state.by = by), refreshFlame()),
    onFrame: (row) => (row < 0 ? setPicked({}) : refresh("pick", { pick: { table: "stack", row } }, setPicked)),
  });

  function refreshFlame() {
    const { search, window, pick, by } = state;
    if (callTable?.parentNode.hidden === false) refresh("flame", { search, window, pick, by }, flame.draw);
  }

  // With no kernel a zoom only stretches the bars, so each must stay one that can be pointed at.
  function draw({ data, layout }) {
    return plot.draw({ layout, data: live ? withNarrowBarsAsPaths(data, layout.xaxis.range) : data });
  }

  function refreshFigure() {
    const { search, window, pick } = state;
    if (figure) refresh("figure", { search, window, pick }, (reply) => draw(reply.figure));
    refreshFlame();
  }

  function refreshTable(page = 0) {
    const { table, search, window } = state;
    const pick = state.pick?.table === "stack" ? state.pick : null;
    if (!table) return;
    const order = (orders[table] ??= { column: 2, descending: true });
    const onSort = (column) => {
      const isRanked = column > 0 && (table === "summary" || column > 1);
      orders[table] = { column, descending: column === order.column ? !order.descending : isRanked };
      refreshTable();
    };
    refresh("page", { table, search, window, pick, page, ...order }, (sheet) => {
      drawPage(part("sheet"), sheet, { pageRows, ...order }, { onSort, onPage: refreshTable, onPick });
      markChosen();
    });
  }

  function setWindow(window) {
    state.window = window;
    part("window").hidden = !window;
    if (window) {
      const digits = Math.min(Math.max(2 - Math.floor(Math.log10(window[1] - window[0])), 0), 9);
      const [from, to] = window.map((time) => time.toFixed(digits));
      part("window").textContent = `${from} to ${to}${plot.unit()}`;
    }
    refreshFigure();
    refreshTable();
  }

  function onPick(pick) {
    if (pick.table === state.pick?.table && pick.row === state.pick.row) setPicked({});
    else refresh("pick", { pick }, setPicked);
  }

  function setPicked({ pick = null, label = "", details }) {
    // A frame is the one kind of pick that narrows the tables.
    const narrows = [pick, state.pick].some((each) => each?.table === "stack");
    state.pick = pick;
    if (narrows) refreshTable();
    part("picked").hidden = !pick;
    part("picked").textContent = label;
    drawDetails(part("details"), details);
    if (details && !state.table && callTable?.parentNode.hidden !== false) open(allTabs[0]);
    markChosen();
    refreshFigure();
  }

  function markChosen() {
    const chosen = state.pick && `${state.pick.table} ${state.pick.row}`;
    for (const row of report.querySelectorAll("[data-pick]")) {
      row.classList.toggle("gpuprof-chosen", row.dataset.pick === chosen);
    }
  }

  function open(tab) {
    for (const each of allTabs) each.button.setAttribute("aria-selected", String(each === tab));
    for (const section of sections) section.hidden = section !== tab?.section;
    state.table = tab?.table;
    tab?.section?.querySelector(":scope > details:only-child:not(.gpuprof-flame)")?.setAttribute("open", "");
    part("sheet").hidden = !state.table;
    root.classList.toggle("gpuprof-unlinked", !state.table && !(live && tab?.section?.contains(callTable)));
    refreshTable();
    refreshFlame();
  }

  const titled = sections.filter((section) => section.dataset.tab);
  const allTabs = [...tabs, ...titled.map((section) => ({ title: section.dataset.tab, section }))];
  for (const tab of allTabs) {
    tab.button = element("button", { onclick: () => open(tab) }, tab.title);
    tab.button.setAttribute("role", "tab");
    part("tabs").append(tab.button);
  }
  root.querySelector("input").oninput = (event) => {
    state.search = event.target.value.trim();
    refreshTable();
    refreshFigure();
  };
  part("window").onclick = () => setWindow(null);
  part("picked").onclick = () => (flame.showAll(), setPicked({}));
  const lines = [...(source?.querySelectorAll(".gpuprof-line") ?? [])];
  source?.classList.add("gpuprof-linked");
  for (const line of lines) {
    const row = Number(line.querySelector(".gpuprof-number").textContent);
    line.dataset.pick = `source ${row}`;
    line.onclick = () => onPick({ table: "source", row });
  }
  const findings = figure ? [...report.querySelectorAll("[data-span]")] : [];
  for (const finding of findings) {
    finding.setAttribute("role", "button");
    finding.onclick = () => setWindow(finding.dataset.span.split(" ").map(Number));
  }

  const after = sections[0] ?? report.querySelector(".gpuprof-note");
  report.insertBefore(root, after);
  part("pane").append(...sections);
  root.hidden = allTabs.length === 0;
  open(allTabs[0]);
  if (figure) draw(figure).then(() => after || report.append(root));

  return function close() {
    closed = true;
    state.pick = null;
    markChosen();
    plot.close();
    flame.close();
    source?.classList.remove("gpuprof-linked");
    for (const line of lines) line.onclick = null;
    for (const finding of findings) {
      finding.removeAttribute("role");
      finding.onclick = null;
    }
    for (const section of sections) section.hidden = false;
    root.replaceWith(...sections);
  };
}
