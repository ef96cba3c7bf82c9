// Starts the live view. Until the kernel answers, and if it never does, the static report stays.
// A browser never frees a module and each widget is one, so the rest is fetched once per page.

const PATIENCE_MS = 10_000;
const shared = (globalThis[Symbol.for("gpuprof-nb explorer")] ??= { askedAt: -Infinity });
shared.loaded ??= new Promise((resolve) => (shared.resolve = resolve));

function connect(model) {
  const pending = new Map();
  const receive = (reply, buffers) => {
    pending.get(reply.id)?.({ ...reply, buffers });
    pending.delete(reply.id);
  };
  model.on("msg:custom", receive);
  return {
    ask: (request) =>
      new Promise((resolve) => {
        // Replies reach every view of the model, in every browser tab.
        const id = Math.random().toString(36);
        pending.set(id, resolve);
        model.send({ ...request, id });
      }),
    close: () => model.off("msg:custom", receive),
  };
}

async function importScripts({ script, buffers }) {
  const exports = "export default { Plotly: module.exports, explore };";
  const parts = ["const module = { exports: {} };", buffers[0], "\n;", script, exports];
  const url = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  const others = window.Plotly;
  try {
    shared.resolve((await import(url)).default);
  } finally {
    // The bundle sets this global, which may belong to another version in use on the page.
    if (others) window.Plotly = others;
    URL.revokeObjectURL(url);
  }
}

async function loadScripts(kernel) {
  // The widget that asked for the scripts may die before the answer, and then another one asks.
  for (let attempt = 0; attempt < 3 && !shared.scripts; attempt++) {
    if (performance.now() - shared.askedAt >= PATIENCE_MS) {
      shared.askedAt = performance.now();
      kernel.ask({ want: "plotly" }).then(importScripts);
    }
    const timeout = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
    shared.scripts ??= await Promise.race([shared.loaded, timeout]);
  }
  return shared.scripts;
}

function reportFor(el, key) {
  for (let node = el; node; node = node.parentElement) {
    const report = node.querySelector(`[data-gpuprof="${CSS.escape(key)}"]`);
    if (report) return report;
  }
  // Some front ends isolate each output.
  el.classList.add("gpuprof");
  return el;
}

function render({ model, el }) {
  const kernel = connect(model);
  let close;
  let closed = false;

  async function start() {
    const replies = await Promise.all(["opening", "figure"].map((want) => kernel.ask({ want })));
    const opening = Object.assign({ live: true }, ...replies);
    if (opening.error) throw new Error(opening.error);
    const scripts = await loadScripts(kernel);
    if (!scripts || closed) return;
    const report = reportFor(el, model.get("key"));
    if (report.querySelector(".gpuprof-explorer")) return;
    close = scripts.explore(scripts.Plotly, report, kernel.ask, opening);
  }

  function stop() {
    if (closed) return;
    closed = true;
    observer.disconnect();
    kernel.close();
    close?.();
    close = null;
  }

  // The element gets a width only once it is in the page, next to the report.
  const observer = new ResizeObserver(() => {
    if (!el.offsetWidth) return;
    observer.disconnect();
    start().catch((error) => {
      console.warn("gpuprof-nb keeps the static report:", error);
      stop();
    });
  });
  el.style.minHeight = "1px";
  observer.observe(el);
  return stop;
}

export default { render };
