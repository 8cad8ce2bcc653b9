// Colours, and small helpers for the document and for canvases.
/* global profile */
/* exported KINDS, kindColour, frameColour, changeColour, make, swatch, fitCanvas, cssValue */
"use strict";

// Each name gets its own hue from the range. Lightness is for the light theme, then the dark.
const KINDS = {
  user: { meaning: "user", hues: [20, 44], saturation: [92, 66], lightness: [70, 56] },
  inlined: { meaning: "inlined", hues: [38, 50], saturation: [88, 42], lightness: [85, 68] },
  jit: { meaning: "JIT or interpreted", hues: [88, 128], saturation: [52, 36], lightness: [68, 55] },
  kernel: { meaning: "kernel", hues: [262, 290], saturation: [60, 40], lightness: [80, 67] },
  marker: { meaning: "incomplete", hues: [352, 352], saturation: [76, 55], lightness: [78, 66] },
  label: { hues: [216, 216], saturation: [16, 10], lightness: [86, 62] },
  waiting: { meaning: "off CPU", hues: [198, 212], saturation: [84, 56], lightness: [78, 64] },
  waitingInKernel: { hues: [214, 226], saturation: [78, 54], lightness: [73, 61] },
};

const theme = () => Number(document.documentElement.classList.contains("dark"));

function kindColour(kind, shade = 0.5) {
  const { hues, saturation, lightness } = KINDS[kind];
  const hue = hues[0] + (hues[1] - hues[0]) * shade;
  return `hsl(${hue} ${saturation[theme()]}% ${lightness[theme()]}%)`;
}

function frameColour(id, isWaiting) {
  const frame = profile.frames[id] ?? { name: "", kind: "label" };
  if (frame.shade === undefined) {
    let hash = 0;
    for (const character of frame.name) hash = (hash * 31 + character.codePointAt(0)) % 9973;
    frame.shade = (hash % 97) / 96;
  }
  const waiting = frame.kind === "kernel" ? "waitingInKernel" : "waiting";
  return kindColour(isWaiting ? waiting : frame.kind, frame.shade);
}

// From blue for a frame that is gone (0), through grey, to red for a new one (1).
function changeColour(afterShare) {
  const strength = Math.abs(2 * afterShare - 1) ** 0.7;
  const lightness = theme() ? 64 - 4 * strength : 90 - 24 * strength;
  return `hsl(${afterShare > 0.5 ? 4 : 215} ${(theme() ? 75 : 90) * strength ** 0.6}% ${lightness}%)`;
}

// Strings become text nodes, so no name from a profile is ever read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function swatch(colour) {
  const element = make("span", { className: "swatch" });
  element.style.background = colour;
  return element;
}

// Clears the canvas, and returns a context that is sharp and measures in CSS pixels.
function fitCanvas(canvas) {
  const ratio = window.devicePixelRatio;
  canvas.width = Math.round(canvas.clientWidth * ratio);
  canvas.height = Math.round(canvas.clientHeight * ratio);
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

function cssValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}
