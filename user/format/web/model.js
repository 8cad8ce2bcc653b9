// The profile that html_writer.c put in the page, and the sums that the views show.
/* exported profile, select, Tree, rankFunctions, matchFrames, shareWith, formatAmount,
   formatPercent, formatChange, sides */
"use strict";

// A row is these four numbers, and then a value for each column.
const [ROW_PATH, ROW_PROCESS, ROW_INTERVAL, ROW_OFF_CPU, ROW_VALUES] = [0, 1, 2, 3, 4];
// As in comparison.h.
const COMPARISON_AFTER_SHARE = 2;
const COMPARISON_WHOLE = 1e15;

// Path p is frames[starts[p]] up to frames[ends[p]], outermost first.
function unpackPaths(packed) {
  let count = 0;
  let size = 0;
  for (let at = 0; at < packed.length; at += 3 + packed[at + 2]) {
    count++;
    size += packed[at + 1] + packed[at + 2];
  }
  const paths = {
    count, frames: new Int32Array(size), starts: new Int32Array(count), ends: new Int32Array(count),
  };
  for (let at = 0, end = 0, previous = 0; at < packed.length;) {
    const id = packed[at++];
    const shared = packed[at++];
    paths.frames.copyWithin(end, previous, previous + shared);
    paths.starts[id] = previous = end;
    end += shared;
    for (let more = packed[at++]; more > 0; more--) paths.frames[end++] = packed[at++];
    paths.ends[id] = end;
  }
  return paths;
}

// The same paths, with each run of calls from a function to itself as one frame.
function foldRecursion({ count, frames, starts, ends }) {
  const folded = {
    count, frames: new Int32Array(frames.length), starts, ends: new Int32Array(count), longestRun: 1,
  };
  for (let path = 0; path < count; path++) {
    let end = starts[path];
    for (let at = starts[path], run = 0; at < ends[path]; at++) {
      run = at > starts[path] && frames[at] === frames[at - 1] ? run + 1 : 1;
      if (run === 1) folded.frames[end++] = frames[at];
      else if (run > folded.longestRun) folded.longestRun = run;
    }
    folded.ends[path] = end;
  }
  return folded;
}

const profile = (() => {
  const { about, rows, paths } = JSON.parse(document.getElementById("data").textContent);
  about.frames = about.frames.map(([name, kind, module, file]) => ({ name, kind, module, file }));
  about.events.forEach((event, i) => (event.rows = rows[i]));
  about.paths = unpackPaths(paths);
  about.foldedPaths = foldRecursion(about.paths);
  return about;
})();

// Adds up the chosen rows. The sums by process and by interval ignore their own choice.
// A value's part is its time off the CPU or, in a comparison, the later run's share.
function select({ event, column, process, intervals }) {
  const { rows, columns } = profile.events[event];
  const selection = {
    values: new Float64Array(profile.paths.count),
    parts: new Float64Array(profile.paths.count),
    byProcess: new Float64Array(profile.processes.length),
    byInterval: new Float64Array(profile.intervals.length),
    total: 0,
    part: 0,
  };
  for (let at = 0; at < rows.length; at += ROW_VALUES + columns.length) {
    const value = rows[at + ROW_VALUES + column];
    const ownProcess = rows[at + ROW_PROCESS];
    const ownInterval = rows[at + ROW_INTERVAL];
    const inProcess = process < 0 || process === ownProcess;
    const inTime = !intervals || intervals.has(ownInterval);
    if (value <= 0) continue;
    if (inTime && ownProcess >= 0) selection.byProcess[ownProcess] += value;
    if (inProcess && ownInterval >= 0) selection.byInterval[ownInterval] += value;
    if (!inProcess || !inTime) continue;
    const part = profile.isComparison
      ? rows[at + ROW_VALUES + COMPARISON_AFTER_SHARE] : value * rows[at + ROW_OFF_CPU];
    selection.values[rows[at + ROW_PATH]] += value;
    selection.parts[rows[at + ROW_PATH]] += part;
    selection.total += value;
    selection.part += part;
  }
  return selection;
}

// A call tree whose nodes are made when first asked for, so that cost follows what is on screen.
// With an anchor, each stack starts at that frame, and stacks without it are left out.
class Tree {
  constructor(selection, paths, inverted, anchor) {
    const { frames, starts, ends, count } = paths;
    this.paths = paths;
    this.selection = selection;
    this.step = inverted ? -1 : 1;
    this.origins = new Int32Array(count);
    this.root = Tree.node(-1, null);
    for (let path = 0; path < count; path++) {
      if (selection.values[path] === 0) continue;
      const inside = (at) => at >= starts[path] && at < ends[path];
      let at = inverted ? ends[path] - 1 : starts[path];
      while (anchor >= 0 && inside(at) && frames[at] !== anchor) at += this.step;
      this.origins[path] = at;
      if (anchor < 0 || inside(at)) this.add(this.root, path);
    }
  }

  static node(frame, parent) {
    const depth = parent ? parent.depth + 1 : 0;
    return { frame, parent, depth, start: 0, value: 0, part: 0, paths: [], children: null };
  }

  add(node, path) {
    node.paths.push(path);
    node.value += this.selection.values[path];
    node.part += this.selection.parts[path];
  }

  childrenOf(node) {
    if (node.children) return node.children;
    const { frames, starts, ends } = this.paths;
    const byFrame = new Map();
    for (const path of node.paths) {
      const at = this.origins[path] + node.depth * this.step;
      if (at < starts[path] || at >= ends[path]) continue;
      let child = byFrame.get(frames[at]);
      if (!child) byFrame.set(frames[at], (child = Tree.node(frames[at], node)));
      this.add(child, path);
    }
    const name = (child) => profile.frames[child.frame].name;
    node.paths = null;
    node.children = [...byFrame.values()].sort((a, b) =>
      (this.step < 0 && b.value - a.value) || (name(a) < name(b) ? -1 : 1));
    let start = node.start;
    for (const child of node.children) {
      child.start = start;
      start += child.value;
    }
    return node.children;
  }

  // The node here that is nearest to one of another tree.
  follow(other) {
    const trail = [];
    for (let node = other; node.parent; node = node.parent) trail.push(node.frame);
    let node = this.root;
    for (const frame of trail.reverse()) {
      const child = this.childrenOf(node).find((candidate) => candidate.frame === frame);
      if (!child) break;
      node = child;
    }
    return node;
  }
}

// Self and total for each function. A stack counts once, however often the function is in it.
function rankFunctions({ values, parts }) {
  const { frames, starts, ends, count } = profile.paths;
  const costs = profile.frames.map((_, frame) =>
    ({ frame, self: 0, selfPart: 0, total: 0, totalPart: 0, countedIn: -1 }));
  for (let path = 0; path < count; path++) {
    if (values[path] === 0) continue;
    for (let at = starts[path]; at < ends[path]; at++) {
      const cost = costs[frames[at]];
      if (at === ends[path] - 1) {
        cost.self += values[path];
        cost.selfPart += parts[path];
      }
      if (cost.countedIn === path) continue;
      cost.countedIn = path;
      cost.total += values[path];
      cost.totalPart += parts[path];
    }
  }
  return costs.filter((cost) =>
    profile.frames[cost.frame].kind === "label" ? cost.self > 0 : cost.total > 0);
}

// A flag for each frame. Throws if the text is a /regular expression/ that is not valid.
function matchFrames(text) {
  const pattern = /^\/.+\/$/.test(text) && new RegExp(text.slice(1, -1));
  const lower = text.toLowerCase();
  return Uint8Array.from(profile.frames, ({ name }) =>
    pattern ? pattern.test(name) : name.toLowerCase().includes(lower));
}

// The sum over the stacks that hold a flagged frame.
function shareWith({ values, parts }, flags) {
  const { frames, starts, ends, count } = profile.paths;
  const sum = { value: 0, part: 0 };
  for (let path = 0; path < count; path++) {
    let at = starts[path];
    while (at < ends[path] && !flags[frames[at]]) at++;
    if (at === ends[path]) continue;
    sum.value += values[path];
    sum.part += parts[path];
  }
  return sum;
}

// A comparison's value as shares of the two runs.
function sides(value, part) {
  return { before: Math.max(value - part, 0) / COMPARISON_WHOLE, after: part / COMPARISON_WHOLE };
}

const UNIT_STEPS = { nanoseconds: ["ns", "\u00b5s", "ms", "s"], bytes: ["B", "kB", "MB", "GB"] };
const numberFormat = new Intl.NumberFormat("en-US");

function formatAmount(column, value, withNoun) {
  let amount = value * column.scale;
  const steps = UNIT_STEPS[column.unit];
  if (!Array.isArray(steps)) return numberFormat.format(amount) + (withNoun ? ` ${column.noun}` : "");
  let step = 0;
  for (; step < steps.length - 1 && amount >= 999.5; step++) amount /= 1000;
  return `${numberFormat.format(amount < 1000 ? amount.toPrecision(3) : Math.round(amount))} ${steps[step]}`;
}

function formatPercent(share) {
  return `${(100 * share).toFixed(share > 0 && share < 0.001 ? 2 : 1)}%`;
}

function formatChange(share) {
  const size = formatPercent(Math.abs(share) < 5e-5 ? 0 : Math.abs(share));
  return size === "0.0%" ? size : (share < 0 ? "\u2212" : "+") + size;
}
