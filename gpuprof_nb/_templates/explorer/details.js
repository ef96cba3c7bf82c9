// The panel that describes what was clicked.

function drawDetails(panel, details) {
  panel.hidden = !details;
  if (!details) return panel.replaceChildren();
  const groups = details.groups.flatMap(({ title, facts }) => [
    element("b", {}, title),
    element(
      "div",
      { className: "gpuprof-facts" },
      ...facts.flat().map((text) => element("span", {}, text)),
    ),
  ]);
  panel.replaceChildren(
    element("b", {}, details.title),
    element("div", { className: "gpuprof-whole-name" }, details.name),
    ...groups,
  );
}
