
// The offline page, whose events and plotly.js come after this script.

async function unzipped(name) {
  const part = document.querySelector(`script[data-part="${name}"]`);
  if (!part) return null;
  const bytes = Uint8Array.fromBase64?.(part.text) ?? Uint8Array.from(atob(part.text), (sign) => sign.charCodeAt());
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

async function ask({ rank }) {
  const held = await unzipped(`rank ${rank}`);
  return held ? { value: unpack(held) } : { error: "This page does not hold its events." };
}

// The bars need no plotly.js, so they are painted before it is read.
let painted;
const plotly = new Promise((resolve) => (painted = resolve)).then(async () => {
  const script = await unzipped("plotly");
  return script && (await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })))).default;
});
const saved = { ask, isLive: false, waiting: () => "Opening.", onChange() {} };
start(plotly, document.querySelector(".gpuprof"), unpack(await unzipped("opening")), saved, new AbortController().signal);
requestAnimationFrame(() => setTimeout(painted));
