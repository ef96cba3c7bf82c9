// Paints the timeline's bars. plotly would make an element for each, which takes too long for a gesture.

const [DIMMED, LEAST_PIXELS, LABELLED_PIXELS, EDGED_PIXELS, LETTER_PIXELS] = [0.25, 4, 24, 5, 6.2];
const ACCENT = "#3d9bd9";

function colourOf({ names, colours }, [table, name, waited]) {
  return waited ? colours.WAIT : (names[table].colours?.[name] ?? names[table].colour);
}

const nameOf = ({ names }, table, name) => (names[table].shown ?? names[table].whole)[name];

function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return 0.299 * red + 0.587 * green + 0.114 * blue > 105 ? "#000" : "#fff";
}

class Painter {
  // `ink` is the page's colour of text.
  constructor(canvas, catalogue, width, height, ink) {
    const ratio = devicePixelRatio;
    const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this, { catalogue, width, height, ink, context: canvas.getContext("2d") });
    this.context.setTransform(ratio, 0, 0, ratio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    Object.assign(this.context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  }

  band(top, height) {
    this.context.fillStyle = "#80808012";
    this.context.fillRect(0, top, this.width, height);
  }

  lane(lane, bars, { top, height }, isDimmed) {
    const { context, catalogue } = this;
    const [floor, full] = [top + height - 1, height - 2];
    const wide = [];
    context.globalAlpha = isDimmed ? DIMMED : 1;
    // Neighbours that look alike are one rectangle.
    let run = {};
    const flush = () => run.colour && ((context.fillStyle = run.colour), context.fillRect(run.left, floor - run.tall, run.right - run.left, run.tall));
    for (const bar of bars) {
      const colour = colourOf(catalogue, lane.look(bar.at));
      const [left, right] = [Math.max(bar.left, -2), Math.min(bar.right, this.width + 2)];
      const tall = Math.min(Math.max(Math.round(full * bar.share), LEAST_PIXELS), full);
      if (colour === run.colour && tall === run.tall && left <= run.right) run.right = right;
      else flush(), (run = { colour, tall, left, right });
      if (right - left >= EDGED_PIXELS && bar.count === 1) wide.push({ at: bar.at, colour, left, right });
    }
    flush();
    context.fillStyle = "#0006";
    for (const { left } of wide) context.fillRect(left, floor - full, 1, full);
    context.globalAlpha = isDimmed ? 0.7 : 1;
    for (const { at, colour, left, right } of height >= 14 ? wide : []) {
      if (right - left < LABELLED_PIXELS) continue;
      const letters = Math.floor((right - left - 6) / LETTER_PIXELS);
      const name = nameOf(catalogue, ...lane.look(at));
      context.fillStyle = isDimmed ? this.ink : inkOn(colour);
      const text = name.length > letters ? `${name.slice(0, letters - 1)}…` : name;
      context.fillText(text, Math.max(left, 0) + 4, top + height / 2 + 0.5, right - left - 6);
    }
    context.globalAlpha = 1;
  }

  outline([left, right], { top, height }) {
    [left, right] = [Math.max(left, -9), Math.min(right, this.width + 9)];
    Object.assign(this.context, { strokeStyle: this.ink, lineWidth: 2 });
    this.context.strokeRect(left - 1, top, right - left + 2, height);
  }

  arrow([fromX, fromY], [toX, toY]) {
    const { context } = this;
    const angle = Math.atan2(toY - fromY, toX - fromX);
    const barb = (turn) => [toX - 8 * Math.cos(angle + turn), toY - 8 * Math.sin(angle + turn)];
    Object.assign(context, { strokeStyle: this.ink, lineWidth: 1.3 });
    context.beginPath();
    for (const point of [[fromX, fromY], barb(0.45), barb(-0.45)]) context.moveTo(...point), context.lineTo(toX, toY);
    context.stroke();
  }

  span([left, right], text) {
    const { context } = this;
    [left, right] = [Math.max(left, -2), Math.min(right, this.width + 2)];
    if (left > right) return;
    context.fillStyle = `${ACCENT}22`;
    context.fillRect(left, 0, right - left, this.height);
    context.fillStyle = ACCENT;
    for (const x of [left, right]) context.fillRect(x - 0.5, 0, 1, this.height);
    const room = context.measureText(text).width + 10;
    const x = Math.min(Math.max((left + right - room) / 2, 0), this.width - room);
    context.fillRect(x, this.height - 15, room, 15);
    context.fillStyle = "#000";
    context.fillText(text, x + 5, this.height - 7);
  }
}
