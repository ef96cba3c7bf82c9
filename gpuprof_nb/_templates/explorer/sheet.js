// Shows a page of a table, and keeps each table's order.

const isSame = (a, b) => a?.kind === b?.kind && JSON.stringify(a?.which) === JSON.stringify(b?.which);

function createSheet(root, onChoose, signal) {
  const part = (selector) => root.querySelector(selector);
  const orders = {};
  let [tab, sheet, page, chosen] = [null, null, 0, null];
  const lastPage = () => Math.max(Math.ceil(sheet.rows.length / PAGE_ROWS) - 1, 0);
  const turn = (to) => ((page = Math.min(Math.max(to, 0), lastPage())), draw());
  const turns = [() => turn(0), () => turn(page - 1), () => turn(page + 1), () => turn(lastPage())];
  onKeys(part("tbody"), { PageUp: turns[1], PageDown: turns[2] }, signal);
  const pagers = [...root.querySelectorAll(".gpuprof-pager button")];
  pagers.forEach((button, place) => (button.onclick = turns[place]));

  function sort(column) {
    const isRanked = column > 0 && (tab === "summary" || column > 1);
    orders[tab] = { column, descending: column === orders[tab].column ? !orders[tab].descending : isRanked };
    turn(0);
  }

  // The focus stays in its place, though the element there is new.
  function refill(parent, selector, children) {
    const focused = [...parent.querySelectorAll(selector)].indexOf(document.activeElement);
    parent.replaceChildren(...children);
    const items = parent.querySelectorAll(selector);
    items[Math.min(focused, items.length - 1)]?.focus({ preventScroll: true });
  }

  function mark() {
    for (const row of part("tbody").children) row.classList.toggle("gpuprof-chosen", isSame(row.choice, chosen));
  }

  function draw() {
    const order = orders[tab];
    const headings = sheet.fields.map(({ heading }, column) => {
      const cell = element("th", {}, element("button", {}, heading));
      if (column === order.column) cell.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
      return cell;
    });
    choosable(headings.map((cell) => cell.firstChild), (_, column) => sort(column), undefined, ["ArrowLeft", "ArrowRight"]);
    refill(part("thead tr"), "button", headings);

    const [name, ...figures] = sheet.fields;
    const rows = pageOf(sheet, order, page).map((row) => {
      const swatch = name.colour(row) ? [element("span", { style: `color:${name.colour(row)}` }, "■ ")] : [];
      const cells = figures.map(({ text }) => element("td", {}, text(row)));
      return element("tr", { choice: sheet.choiceOf(row) }, element("td", { title: name.text(row) }, ...swatch, name.text(row)), ...cells);
    });
    choosable(rows, (row) => onChoose(row.choice));
    refill(part("tbody"), "tr", rows);
    mark();

    pagers.forEach((button, place) => {
      button.hidden = lastPage() === 0;
      button.setAttribute("aria-disabled", String(page === (place < 2 ? 0 : lastPage())));
    });
    const [from, to, count] = [page * PAGE_ROWS + 1, page * PAGE_ROWS + rows.length, sheet.rows.length].map(grouped);
    part(".gpuprof-count").textContent = rows.length ? `${from} to ${to} of ${count}` : "Nothing matches.";
    part(".gpuprof-caption").textContent = sheet.caption;
  }

  return {
    show(name, given) {
      [tab, sheet] = [name, given];
      if (!sheet.fields[orders[tab]?.column]) orders[tab] = { column: 2, descending: true };
      turn(0);
    },
    mark: (choice) => ((chosen = choice), mark()),
  };
}
