// Starts the live view. Until the kernel answers, and if it never does, the static report stays.
// A browser never frees a module and each widget is one, so the rest is imported once per page.

const PATIENCE_MS = 10_000;
const NAME = "gpuprof-nb scripts";
const shared = (globalThis[Symbol.for(NAME)] ??= { imported: {} });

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
    close() {
      model.off("msg:custom", receive);
      for (const resolve of pending.values()) resolve({ error: "The result was closed." });
    },
  };
}

// Where each output is a page of its own, as in Colab, the pages share the browser's cache.
// A sandboxed frame has none, and nor does a page that is served without TLS from another host.
async function zippedScripts(kernel, digest) {
  const key = `https://gpuprof-nb.invalid/${digest}`;
  const cache = await (async () => caches.open(NAME))().catch(() => null);
  const kept = await cache?.match(key);
  if (kept) return kept.blob();
  const { buffers, error } = await kernel.ask({ want: "scripts" });
  if (error) throw new Error(error);
  const zipped = new Blob(buffers);
  for (const older of (await cache?.keys()) ?? []) await cache.delete(older);
  await cache?.put(key, new Response(zipped)).catch(console.info);
  return zipped;
}

async function importScripts(zipped) {
  const text = await new Response(zipped.stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  const url = URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
  const others = window.Plotly;
  try {
    return (await import(url)).default;
  } finally {
    // The bundle sets this global, which may belong to another version in use on the page.
    if (others) window.Plotly = others;
    URL.revokeObjectURL(url);
  }
}

// Results that start together take turns, so that one fetches for all. The one ahead may have lost
// its kernel, so no wait is for ever.
async function inTurn(action) {
  const late = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
  const turn = Promise.race([shared.last, late]).then(async () => {
    let started;
    const signal = AbortSignal.timeout(PATIENCE_MS);
    await navigator.locks?.request(NAME, { signal }, () => (started = action())).catch(() => {});
    return started ?? action();
  });
  shared.last = turn.catch(() => {});
  return turn;
}

function reportNear(el, key) {
  for (let node = el; node; node = node.parentElement) {
    const report = node.querySelector(`[data-gpuprof="${CSS.escape(key)}"]`);
    if (report) return report;
  }
}

function render({ model, el }) {
  const kernel = connect(model);
  let close;
  let closed = false;

  async function answer(want) {
    const reply = await kernel.ask({ want });
    if (reply.error) throw new Error(reply.error);
    return reply;
  }

  async function start() {
    const opening = Object.assign({ live: true }, ...(await Promise.all(["opening", "figure"].map(answer))));
    const digest = model.get("digest");
    const load = async () => (shared.imported[digest] ??= await importScripts(await zippedScripts(kernel, digest)));
    const { explore, Plotly } = shared.imported[digest] ?? (await inTurn(load));
    // Some front ends isolate each output, and then the static report is out of reach.
    if (!reportNear(el, model.get("key"))) el.innerHTML = (await answer("apart")).html;
    const report = reportNear(el, model.get("key"));
    if (closed || report.querySelector(".gpuprof-explorer")) return;
    close = explore(Plotly, report, kernel.ask, opening);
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
      if (closed) return;
      const place = reportNear(el, model.get("key"))?.querySelector(".gpuprof-static") ?? el;
      place.textContent = `This result is static, as the live view could not start. ${error}`;
      stop();
    });
  });
  el.style.minHeight = "1px";
  observer.observe(el);
  return stop;
}

export default { render };
