// The plotly timeline, drawn in place of the static picture.

// Autoscaling is the sign to show the whole timeline: "reset" would return to the last window.
const PLOT_CONFIG = {
  displaylogo: false,
  doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
  showTips: false,
};

function timelinePlot(Plotly, place, { onWindow, onBar }) {
  const plot = document.createElement("div");
  plot.className = "gpuprof-plot";
  const observer = new ResizeObserver(() => {
    if (plot.offsetWidth && plot.layout) Plotly.Plots.resize(plot);
  });

  function listen() {
    observer.observe(plot);
    plot.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((name) => name.startsWith("xaxis."))) return;
      onWindow(change["xaxis.autorange"] ? null : [...plot.layout.xaxis.range]);
    });
    plot.on("plotly_click", ({ points: [point] }) => {
      if (point.customdata) onBar([point.data.meta, ...point.customdata]);
    });
  }

  return {
    async draw({ data, layout }) {
      const first = !plot.parentNode;
      if (first) place.append(plot);
      const dragmode = plot.layout?.dragmode ?? "zoom";
      await Plotly.react(plot, data, { ...layout, dragmode }, PLOT_CONFIG);
      if (first && plot.parentNode) listen();
    },
    unit: () => plot.layout?.xaxis.ticksuffix ?? "",
    close() {
      observer.disconnect();
      Plotly.purge(plot);
      plot.remove();
    },
  };
}
