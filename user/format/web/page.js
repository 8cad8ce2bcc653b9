// Joins the controls to the views.
/* global profile, select, Tree, matchFrames, shareWith, sides, formatAmount, formatPercent,
   formatChange, formatSeconds, KINDS, kindColour, changeColour, make, swatch, Flame,
   FunctionTable, Strip */
"use strict";

const VIEWS = ["flame", "inverted", "table"];
// From here on, recursion pushes what it calls off the screen.
const DEEP_RECURSION = 10;
const MAX_PROCESSES_LISTED = 1000;

const $ = (id) => document.getElementById(id);
const state = { view: "flame", event: 0, column: 0, process: -1, anchor: -1, matches: null };
let selection = null;

const currentEvent = () => profile.events[state.event];
const currentColumn = () => currentEvent().columns[state.column];
const processName = ({ name, pid }) => (pid < 0 ? name : `${name} (${pid})`);

const flame = new Flame($("flame"), {
  onZoom: () => ($("reset").hidden = state.view === "table" || !flame.zoomed.parent),
  onPoint: describe,
  onFocus: (frame) => setView(state.view, frame),
});
const table = new FunctionTable($("functions"), (frame) => setView("inverted", frame));
const strip = new Strip($("strip"), update);

function describeShare({ value, part }) {
  if (!profile.isComparison) {
    const amount = formatAmount(currentColumn(), value, true);
    return `${formatPercent(value / selection.total || 0)} (${amount})`;
  }
  const { before, after } = sides(value, part);
  return `${formatChange(after - before)} (${formatPercent(before)} \u2192 ${formatPercent(after)})`;
}

function nodeFacts(node) {
  const facts = [`Total ${describeShare(node)}`];
  if (state.view === "flame" && node.frame >= 0) {
    const self = { value: node.value, part: node.part };
    for (const child of flame.tree.childrenOf(node)) {
      self.value -= child.value;
      self.part -= child.part;
    }
    facts.push(`Self ${describeShare({ value: Math.max(self.value, 0), part: Math.max(self.part, 0) })}`);
  } else if (node.depth === 1 && state.anchor < 0) {
    facts[0] = `Self ${describeShare(node)}`;
  }
  if (!profile.isComparison && node.part > 0) {
    facts.push(`${formatPercent(node.part / node.value)} of it off CPU`);
  }
  return facts;
}

function hint() {
  if (state.view === "table") return "Click a heading to sort, or a function to see who calls it.";
  const below = state.view === "flame" ? "is what it calls" : "are its callers";
  const width = profile.isComparison ? "Width is the share before plus the share after" : "Wider costs more";
  return `${width}; under each function ${below}. Click to zoom, right-click to focus.`;
}

// Tells of a frame in the footer, and beside the mouse if there is one.
function describe(node, mouse) {
  const tooltip = $("tooltip");
  tooltip.hidden = !node || !mouse;
  if (!node) {
    $("status").textContent = hint();
    return;
  }
  const frame = profile.frames[node.frame] ?? { name: "all", kind: "label" };
  const facts = nodeFacts(node);
  $("status").textContent = `${facts.join(" \u00b7 ")} \u00b7 ${frame.name}`;
  if (!mouse) return;
  const where = [KINDS[frame.kind].meaning, frame.module, frame.file].filter(Boolean);
  tooltip.replaceChildren(make("b", {}, frame.name), ...facts.map((fact) => make("div", {}, fact)),
    make("div", { className: "where" }, where.join(" \u00b7 ")));
  const x = Math.min(mouse.clientX + 14, window.innerWidth - tooltip.offsetWidth - 8);
  const fitsBelow = mouse.clientY + 18 + tooltip.offsetHeight < window.innerHeight;
  const y = fitsBelow ? mouse.clientY + 18 : mouse.clientY - 10 - tooltip.offsetHeight;
  tooltip.style.transform = `translate(${Math.max(x, 0)}px, ${y}px)`;
}

function fillChoice(id, choices, chosen, isOffered) {
  $(id).replaceChildren(...choices.map(([value, text]) => make("option", { value }, text)));
  $(id).value = chosen;
  $(id).parentNode.hidden = !isOffered;
}

// Also names the page, after the processes that cost most.
function showProcesses() {
  const { byProcess } = selection;
  const whole = byProcess.reduce((sum, value) => sum + value, 0);
  const ranked = [...byProcess.keys()].filter((id) => byProcess[id] > 0 || id === state.process)
    .sort((a, b) => byProcess[b] - byProcess[a]);
  const choices = ranked.slice(0, MAX_PROCESSES_LISTED).map((id) =>
    [id, `${processName(profile.processes[id])} \u2013 ${formatPercent(byProcess[id] / whole || 0)}`]);
  fillChoice("process", [[-1, `All (${ranked.length})`], ...choices], state.process,
    profile.processes.length > 1);
  const shown = state.process < 0 ? ranked : [state.process];
  const names = [...new Set(shown.map((id) => profile.processes[id].name))];
  const title = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
  $("title").textContent = title || (profile.isComparison ? "What grew and what shrank" : "Profile");
  document.title = `${$("title").textContent} \u2013 hybtrace`;
}

function showHeader() {
  const { caption, losses, accounted } = currentEvent();
  const started = profile.start ? ` \u00b7 ${new Date(profile.start * 1000).toLocaleString()}` : "";
  const badges = [];
  if (losses) badges.push(["bad", losses]);
  else if (accounted) badges.push(["good", "No samples lost"]);
  for (const [marker, meaning] of [["[lost]", "without a stack"], ["[truncated]", "truncated"]]) {
    const flags = profile.frames.map(({ name }) => name === marker);
    const share = !profile.isComparison && flags.includes(true) &&
      shareWith(selection, flags).value / selection.total;
    if (share) badges.push([share < 0.01 ? "" : "bad", `${formatPercent(share)} ${meaning}`]);
  }
  if (!profile.isComparison && selection.part > 0 && selection.part < selection.total) {
    badges.push(["", `${formatPercent(selection.part / selection.total)} off CPU`]);
  }
  $("caption").textContent = caption + started;
  $("badges").replaceChildren(...badges.map(([className, text]) => make("span", { className }, text)));
}

function showLegend() {
  const kinds = new Set(profile.frames.map(({ kind }) => kind));
  if (selection.part === selection.total) kinds.clear();
  if (selection.part > 0) kinds.add("waiting");
  const keys = profile.isComparison
    ? [[0, "gone"], [0.35, "shrank"], [0.5, "same"], [0.65, "grew"], [1, "new"]]
      .map(([share, meaning]) => [changeColour(share), meaning])
    : Object.keys(KINDS).filter((kind) => kinds.has(kind) && KINDS[kind].meaning)
      .map((kind) => [kindColour(kind), KINDS[kind].meaning]);
  $("legend").replaceChildren(...keys.map(([colour, meaning]) => make("span", {}, swatch(colour), meaning)));
}

function showTimeline() {
  $("timeline").hidden = profile.intervals.length < 2;
  if ($("timeline").hidden) {
    $("span").textContent = profile.isComparison ? "" : formatAmount(currentColumn(), selection.total, true);
    return;
  }
  strip.draw(selection.byInterval);
  $("whole-run").hidden = !strip.span;
  $("span").textContent = strip.span
    ? `${formatSeconds(strip.span.from)} to ${formatSeconds(strip.span.to)}: ` +
      formatAmount(currentColumn(), selection.total, true)
    : "Drag over the strip to look at a part of the run.";
}

function showMatches() {
  if (!state.matches) return;
  $("matched").textContent = state.matches.includes(1)
    ? `Matched ${describeShare(shareWith(selection, state.matches))}` : "No match";
}

function showView(keepZoom) {
  const isTable = state.view === "table";
  for (const view of VIEWS) $(`tab-${view}`).setAttribute("aria-selected", view === state.view);
  $("flame").hidden = isTable;
  $("functions").hidden = !isTable;
  $("fold").parentNode.hidden = isTable || profile.foldedPaths.longestRun < 2;
  $("anchor").hidden = isTable || state.anchor < 0;
  if (state.anchor >= 0) {
    const relation = state.view === "inverted" ? "Callers of" : "Called by";
    $("anchor").textContent = `\u00d7 ${relation} ${profile.frames[state.anchor].name}`;
  }
  if (isTable) {
    $("reset").hidden = true;
    table.show(selection, currentColumn(), state.matches);
  } else {
    const paths = $("fold").checked ? profile.foldedPaths : profile.paths;
    flame.show(new Tree(selection, paths, state.view === "inverted", state.anchor), keepZoom);
  }
  $("empty").hidden = (isTable ? selection.total : flame.tree.root.value) > 0;
  describe(null);
}

function setView(view, anchor) {
  const isSameTree = view === state.view && anchor === state.anchor;
  Object.assign(state, { view, anchor });
  showView(isSameTree);
  if (view !== "table") $("flame").focus();
}

function update() {
  selection = select({ ...state, intervals: strip.intervals });
  showProcesses();
  showHeader();
  showLegend();
  showTimeline();
  showMatches();
  showView(true);
}

function chooseEvent(event) {
  Object.assign(state, { event, column: profile.events[event].shown });
  const { columns } = currentEvent();
  fillChoice("column", columns.map(({ name }, id) => [id, name]), state.column,
    columns.length > 1 && !profile.isComparison);
  update();
}

function search(text) {
  $("matched").textContent = "";
  try {
    state.matches = text ? matchFrames(text) : null;
  } catch {
    state.matches = null;
    $("matched").textContent = "Not a valid expression";
  }
  flame.matches = state.matches;
  showMatches();
  if (state.view === "table") showView(true);
  else flame.draw();
}

function undo() {
  const isSearching = document.activeElement === $("search");
  if (!isSearching && !$("reset").hidden) flame.zoom(flame.tree.root);
  else if (!isSearching && !$("anchor").hidden) setView(state.view, -1);
  else if ($("search").value) search(($("search").value = ""));
  else if (!isSearching && strip.span) strip.clear();
  $("flame").focus();
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  $("theme").textContent = isDark ? "Light" : "Dark";
  if (selection) update();
}

function press(event) {
  const inField = event.target.matches("#search, select");
  const actions = {
    "/": () => $("search").select(),
    "?": () => $("help").showModal(),
    t: () => $("theme").click(),
    ...Object.fromEntries(VIEWS.map((view, i) => [i + 1, () => setView(view, state.anchor)])),
  };
  let action = !inField && !event.ctrlKey && !event.metaKey && !event.altKey && actions[event.key];
  if (event.key === "Escape") action = undo;
  // The browser's own search cannot see into a canvas.
  if (event.key === "f" && (event.ctrlKey || event.metaKey)) action = actions["/"];
  if (event.key === "Enter" && event.target === $("search")) action = () => $("flame").focus();
  if (!action || $("help").open) return;
  event.preventDefault();
  action();
}

for (const view of VIEWS) $(`tab-${view}`).onclick = () => setView(view, state.anchor);
for (const id of ["column", "process"]) {
  $(id).onchange = () => {
    state[id] = Number($(id).value);
    update();
  };
}
$("event").onchange = () => chooseEvent(Number($("event").value));
$("search").oninput = () => search($("search").value);
$("reset").onclick = () => flame.zoom(flame.tree.root);
$("anchor").onclick = () => setView(state.view, -1);
$("fold").onchange = () => showView(true);
$("whole-run").onclick = () => strip.clear();
$("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
$("help-button").onclick = () => $("help").showModal();
document.onkeydown = press;

$("fold").checked = profile.foldedPaths.longestRun >= DEEP_RECURSION;
setTheme(window.matchMedia("(prefers-color-scheme: dark)").matches);
fillChoice("event", profile.events.map(({ name }, id) => [id, name]), 0, profile.events.length > 1);
if (profile.events.length > 0) {
  $("event").value = Math.max(profile.events.findIndex(({ rows }) => rows.length > 0), 0);
  $("event").onchange();
  $("flame").focus();
} else {
  $("empty").hidden = false;
}
