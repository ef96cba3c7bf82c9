// Times paints inside the page, so that the driver's round trips are not counted.

const nextFrame = () => new Promise(requestAnimationFrame);

async function painted(isReady) {
  do await nextFrame();
  while (!isReady());
  // What is queued from a frame's callback runs after that frame's paint.
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now();
}

globalThis.clock = {
  ms: {},

  watch(name, isReady, since = performance.now()) {
    delete this.ms[name];
    painted(isReady).then((now) => (this.ms[name] = now - since));
  },

  watchFor(name, selector, since) {
    const old = document.querySelector(selector);
    this.watch(name, () => ![null, old].includes(document.querySelector(selector)), since);
  },

  // One pinch into the middle, as a touchpad sends it.
  zoom(factor) {
    const plot = document.querySelector(".gpuprof-plot");
    const { left, top, width } = plot.querySelector("canvas").getBoundingClientRect();
    const [before, since, steps] = [String(plot.drawn.view), performance.now(), Math.ceil(-Math.log(factor) * 2)];
    const wheel = { ctrlKey: true, deltaY: (100 * Math.log(factor)) / steps, clientX: left + width / 2, clientY: top + 9 };
    for (let step = 0; step < steps; step++) plot.dispatchEvent(new WheelEvent("wheel", wheel));
    const hasMoved = () => String(plot.drawn.view) !== before;
    this.watch("feedback", hasMoved, since);
    this.watch("detail", () => hasMoved() && plot.drawn.isCurrent, since);
    this.watch("table", () => document.querySelector(".gpuprof-explorer").ariaBusy === "false", since);
  },

  // A new range for a figure of ten bars, of the timeline's size.
  async bareRelayout() {
    const plot = document.querySelector(".gpuprof-plot");
    const node = plot.parentElement.insertBefore(document.createElement("div"), plot);
    const ten = [...Array(10).keys()];
    const bars = { type: "bar", orientation: "h", base: ten, x: ten.map(() => 0.8), y: ten.map((each) => each % 3) };
    await Plotly.newPlot(node, [bars], { height: plot.offsetHeight });
    await new Promise((resolve) => setTimeout(resolve, 300));
    const since = performance.now();
    await Plotly.relayout(node, { "xaxis.range": [2, 6] });
    const now = await painted(() => true);
    Plotly.purge(node);
    node.remove();
    return now - since;
  },
};
