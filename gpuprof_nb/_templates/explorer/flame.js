// The flame graph, drawn above the table that stands for it in a static report.

const MEASURES = { gpu: "Kernel time", host: "Host time", idle: "Idle time" };

function flamePlot(Plotly, table, { onMeasure, onFrame }) {
  const buttons = element("div", { className: "gpuprof-measures" });
  const plot = element("div", { className: "gpuprof-flames" });
  const observer = new ResizeObserver(() => {
    if (plot.offsetWidth && plot.layout) Plotly.Plots.resize(plot);
  });
  // The box that fills the width. A click on it goes back to its caller.
  let level;

  function listen() {
    observer.observe(plot);
    plot.on("plotly_icicleclick", ({ points: [{ id }] }) => {
      const { ids, parents } = plot.data[0];
      level = id === level ? parents[ids.indexOf(id)] : id;
      onFrame(Number(level || -1));
      return false;
    });
  }

  return {
    async draw({ measures, by, flame: { data, layout } }) {
      const first = !plot.parentNode;
      if (first) table.before(buttons, plot);
      buttons.replaceChildren(
        ...measures.map((each) => {
          const button = element("button", { onclick: () => onMeasure(each) }, MEASURES[each]);
          button.setAttribute("aria-pressed", String(each === by));
          return button;
        }),
      );
      const trace = { ...data[0], level: data[0].ids.includes(level) ? level : "" };
      await Plotly.react(plot, [trace], { ...layout }, { displayModeBar: false });
      if (first && plot.parentNode) listen();
    },
    showAll: () => (level = undefined),
    close() {
      observer.disconnect();
      Plotly.purge(plot);
      plot.remove();
      buttons.remove();
    },
  };
}
