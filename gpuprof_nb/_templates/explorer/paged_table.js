// One page of a table. Users' text enters the page as text nodes only.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function drawPage(root, sheet, { pageRows, column, descending }, { onSort, onPage, onPick }) {
  const focused = [...root.querySelectorAll("th button")].indexOf(document.activeElement);
  const headings = sheet.headings.map((heading, index) => {
    const cell = element("th", {}, element("button", { onclick: () => onSort(index) }, heading));
    if (index === column) cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
    return cell;
  });
  root.querySelector("thead tr").replaceChildren(...headings);
  headings[focused]?.firstChild.focus();

  const rows = sheet.rows.map(({ pick, colour, cells: [name, ...figures] }) => {
    const swatch = colour ? [element("span", { style: `color:${colour}` }, "■ ")] : [];
    const row = element(
      "tr",
      { tabIndex: 0, onclick: () => onPick(pick) },
      element("td", { title: name }, ...swatch, name),
      ...figures.map((figure) => element("td", {}, figure)),
    );
    row.onkeydown = (event) => event.key === " " && (event.preventDefault(), onPick(pick));
    row.dataset.pick = `${pick.table} ${pick.row}`;
    return row;
  });
  root.querySelector("tbody").replaceChildren(...rows);

  const last = Math.max(Math.ceil(sheet.count / pageRows) - 1, 0);
  const targets = [0, Math.max(sheet.page - 1, 0), Math.min(sheet.page + 1, last), last];
  root.querySelectorAll(".gpuprof-pager button").forEach((button, index) => {
    button.hidden = last === 0;
    button.disabled = targets[index] === sheet.page;
    button.onclick = () => onPage(targets[index]);
  });
  const before = sheet.page * pageRows;
  const [from, to, count] = [before + 1, before + rows.length, sheet.count].map((number) =>
    number.toLocaleString("en"),
  );
  root.querySelector(".gpuprof-count").textContent = rows.length
    ? `${from} to ${to} of ${count}`
    : "Nothing matches.";
  root.querySelector(".gpuprof-caption").textContent = sheet.caption;
}
