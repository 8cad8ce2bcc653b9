// The time strip: activity over the run, and the choice of a span of intervals.
/* global profile, fitCanvas, cssValue */
/* exported Strip, formatSeconds */
"use strict";

const AXIS_HEIGHT = 16;

function formatSeconds(seconds) {
  if (seconds >= 7200) return `${Number((seconds / 3600).toFixed(2))} h`;
  if (seconds >= 300) return `${Number((seconds / 60).toFixed(1))} min`;
  return `${Number(seconds.toFixed(2))} s`;
}

class Strip {
  // onChange is called when `intervals`, a set or null for the whole run, and `span` change.
  constructor(canvas, onChange) {
    this.canvas = canvas;
    this.onChange = onChange;
    this.intervals = this.span = this.values = null;
    this.length = profile.intervals.reduce(
      (end, { start, duration }) => Math.max(end, start + duration), profile.duration);
    this.middles = profile.intervals.map(({ start, duration }) => start + duration / 2)
      .sort((a, b) => a - b);
    this.keyed = { fixed: 0, moving: -1 };
    const timeAt = (event) => (event.offsetX / canvas.clientWidth) * this.length;
    canvas.onpointerdown = (down) => {
      const from = timeAt(down);
      canvas.setPointerCapture(down.pointerId);
      canvas.onpointermove = (move) => this.choose(from, timeAt(move));
      this.choose(from, from);
    };
    canvas.onlostpointercapture = () => (canvas.onpointermove = null);
    canvas.ondblclick = () => this.clear();
    canvas.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => this.values && this.draw(this.values)).observe(canvas);
  }

  choose(one, other) {
    const [from, to] = [Math.min(one, other), Math.max(one, other)];
    const intervals = new Set();
    const span = { from: Infinity, to: -Infinity };
    profile.intervals.forEach(({ start, duration }, index) => {
      if (start > to || start + duration <= from) return;
      intervals.add(index);
      span.from = Math.min(span.from, start);
      span.to = Math.max(span.to, start + duration);
    });
    const isSame = this.span && this.span.from === span.from && this.span.to === span.to;
    if (intervals.size === 0 || isSame) return;
    Object.assign(this, { intervals, span });
    this.onChange();
  }

  clear() {
    this.intervals = this.span = null;
    this.onChange();
  }

  press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const { keyed, middles } = this;
    keyed.moving = Math.min(Math.max(keyed.moving + step, 0), middles.length - 1);
    if (!event.shiftKey) keyed.fixed = keyed.moving;
    this.choose(middles[keyed.fixed], middles[keyed.moving]);
    event.preventDefault();
  }

  // The rate at each pixel. The intervals of merged runs may overlap, or be thinner than a pixel.
  rates(width) {
    const rates = new Float64Array(width);
    profile.intervals.forEach(({ start, duration }, index) => {
      const left = Math.max((start / this.length) * width, 0);
      const right = Math.min(((start + duration) / this.length) * width, width);
      for (let x = Math.floor(left); duration > 0 && x < right; x++) {
        rates[x] += (this.values[index] / duration) * (Math.min(x + 1, right) - Math.max(x, left));
      }
    });
    return rates;
  }

  draw(values) {
    this.values = values;
    const context = fitCanvas(this.canvas);
    const width = this.canvas.clientWidth;
    const height = this.canvas.clientHeight - AXIS_HEIGHT;
    const xOf = (time) => (time / this.length) * width;
    const rates = this.rates(width);
    const peak = Math.max(...rates);
    const { from, to } = this.span ?? { from: 0, to: this.length };
    context.fillStyle = cssValue("--panel");
    context.fillRect(0, 0, width, height);
    context.fillStyle = cssValue("--bar-colour");
    rates.forEach((rate, x) => {
      const bar = rate > 0 ? Math.max((rate / peak) * (height - 3), 1) : 0;
      context.globalAlpha = x + 1 > xOf(from) && x < xOf(to) ? 1 : 0.25;
      context.fillRect(x, height - bar, 1, bar);
    });
    context.globalAlpha = 1;
    context.fillStyle = cssValue("--panel");
    for (const { start, duration } of profile.intervals) {
      if (xOf(duration) > 6) context.fillRect(Math.round(xOf(start)), 0, 1, height);
    }
    if (this.span) {
      context.strokeStyle = cssValue("--accent");
      context.lineWidth = 2;
      context.strokeRect(xOf(from) + 1, 1, Math.max(xOf(to - from) - 2, 1), height - 2);
    }
    this.drawAxis(context, xOf, height);
  }

  drawAxis(context, xOf, y) {
    const steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 21600];
    const step = steps.find((size) => xOf(size) >= 90) || this.length / 8;
    context.font = "11px system-ui, sans-serif";
    context.fillStyle = cssValue("--faint");
    for (let tick = 0; step > 0 && xOf(tick * step) < this.canvas.clientWidth - 40; tick++) {
      context.fillRect(Math.round(xOf(tick * step)), y, 1, 5);
      context.fillText(formatSeconds(tick * step), xOf(tick * step) + 4, y + 13);
    }
  }
}
