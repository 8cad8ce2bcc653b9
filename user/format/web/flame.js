// The flame graph: a canvas the size of the window, over a scrolling spacer as tall as the stacks.
/* global profile, frameColour, changeColour, fitCanvas, cssValue */
/* exported Flame */
"use strict";

const ROW_HEIGHT = 20;
const MIN_BOX_WIDTH = 0.6;
const TEXT_INSET = 5;
const LONGEST_NAME_SHORTENED = 4000;
const BOX_TEXT_COLOUR = "#15181d";

// Ever shorter forms of a name. Its end tells more than its namespace does.
function shortForms(name) {
  let bare = name.slice(0, LONGEST_NAME_SHORTENED).replace("(anonymous namespace)::", "");
  for (let before = ""; before !== bare && !bare.includes("operator");) {
    before = bare;
    bare = bare.replace(/(\w)(<[^<>]*>|\([^()]*\))( const)?/g, "$1");
  }
  const parts = bare.split("::");
  const tails = [2, 1].filter((count) => count < parts.length)
    .map((count) => `\u2026${parts.slice(-count).join("::")}`);
  return [name, ...(parts.length > 1 ? [bare, ...tails] : [])];
}

function fitName(frame, room) {
  if (frame.name.length <= room) return frame.name;
  frame.forms = frame.forms || shortForms(frame.name);
  return frame.forms.find((form) => form.length <= room) ||
    `${frame.forms[frame.forms.length - 1].slice(0, room - 1)}\u2026`;
}

class Flame {
  // The handlers are onZoom(), onPoint(node, mouse event or null) and onFocus(frame).
  constructor(element, handlers) {
    Object.assign(this, handlers);
    this.element = element;
    this.canvas = element.querySelector("canvas");
    this.tree = this.zoomed = this.current = this.matches = null;
    this.rows = [];
    element.onscroll = () => this.draw();
    element.onkeydown = (event) => this.press(event);
    this.canvas.onmousemove = (event) => this.point(this.nodeAt(event), event);
    this.canvas.onmouseleave = () => this.point(null, null);
    this.canvas.onclick = (event) => this.zoom(this.nodeAt(event) || this.zoomed);
    this.canvas.oncontextmenu = (event) => {
      const node = this.nodeAt(event);
      if (!node || node.frame < 0) return;
      event.preventDefault();
      this.onFocus(node.frame);
    };
    new ResizeObserver(() => this.tree && this.layOut()).observe(element);
  }

  show(tree, keepZoom) {
    const zoomed = keepZoom && this.tree ? tree.follow(this.zoomed) : tree.root;
    this.tree = tree;
    this.current = null;
    if (!keepZoom) this.element.scrollTop = 0;
    this.zoom(zoomed);
  }

  zoom(node) {
    this.zoomed = node;
    this.layOut();
    this.onZoom();
  }

  // Fills this.rows with the boxes that are wide enough to see, by depth.
  layOut() {
    const { zoomed, tree } = this;
    const width = this.canvas.clientWidth;
    const scale = width / zoomed.value;
    this.rows = [];
    for (let node = zoomed; node && zoomed.value > 0; node = node.parent) {
      this.rows[node.depth] = [{ node, x: 0, width }];
    }
    for (let row = this.rows[zoomed.depth] ?? []; row.length > 0;) {
      const below = [];
      for (const box of row) {
        for (const node of tree.childrenOf(box.node)) {
          if (node.value * scale < MIN_BOX_WIDTH) continue;
          below.push({ node, x: (node.start - zoomed.start) * scale, width: node.value * scale });
        }
      }
      if (below.length > 0) this.rows.push(below);
      row = below;
    }
    // Room under a zoomed frame keeps it where it was clicked.
    const height = Math.max(this.rows.length * ROW_HEIGHT + 8,
      this.element.clientHeight + (zoomed.parent ? this.element.scrollTop : 0));
    this.canvas.parentNode.style.height = `${height}px`;
    this.canvas.style.height = `${this.element.clientHeight}px`;
    this.draw();
  }

  draw() {
    const context = fitCanvas(this.canvas);
    const top = this.element.scrollTop;
    const first = Math.floor(top / ROW_HEIGHT);
    context.font = `12px ${cssValue("--mono")}`;
    context.textBaseline = "middle";
    const characterWidth = context.measureText("m").width;
    const outline = cssValue("--text");
    for (const row of this.rows.slice(first, first + this.element.clientHeight / ROW_HEIGHT + 2)) {
      for (const box of row) {
        this.drawBox(context, box, box.node.depth * ROW_HEIGHT - top, characterWidth, outline);
      }
    }
  }

  drawBox(context, { node, x, width: fullWidth }, y, characterWidth, outline) {
    const width = fullWidth > 3 ? fullWidth - 1 : fullWidth;
    const height = ROW_HEIGHT - 1;
    const part = node.part / node.value;
    const isDim = this.matches ? !this.matches[node.frame] : node.depth < this.zoomed.depth;
    context.globalAlpha = isDim ? 0.28 : 1;
    if (profile.isComparison || part < 1) {
      context.fillStyle = profile.isComparison ? changeColour(part) : frameColour(node.frame, false);
      context.fillRect(x, y, profile.isComparison ? width : width * (1 - part), height);
    }
    if (!profile.isComparison && part > 0) {
      context.fillStyle = frameColour(node.frame, true);
      context.fillRect(x + width * (1 - part), y, width * part, height);
    }
    context.globalAlpha = 1;
    if (node === this.current) {
      context.strokeStyle = outline;
      context.lineWidth = 1.5;
      context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 1.5, 0.5), height - 1.5);
    }
    const room = Math.floor((width - 2 * TEXT_INSET) / characterWidth);
    if (room < 3) return;
    const name = node.frame < 0 ? "all" : fitName(profile.frames[node.frame], room);
    context.globalAlpha = isDim ? 0.62 : 1;
    context.fillStyle = isDim ? outline : BOX_TEXT_COLOUR;
    context.fillText(name, x + TEXT_INSET, y + height / 2 + 1, width - TEXT_INSET);
  }

  nodeAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] ?? [];
    const box = row.find(({ x, width }) => offsetX >= x && offsetX < x + width);
    return box ? box.node : null;
  }

  point(node, event) {
    if (node !== this.current) {
      this.current = node;
      this.canvas.style.cursor = node ? "pointer" : "";
      this.draw();
    }
    this.onPoint(node, event);
  }

  neighbour(node, key) {
    const nodesAt = (depth) => (this.rows[depth] ?? []).map((box) => box.node);
    if (key === "ArrowUp") return node.parent;
    if (key === "ArrowDown") {
      const children = nodesAt(node.depth + 1).filter((child) => child.parent === node);
      return children.sort((a, b) => b.value - a.value)[0];
    }
    const row = nodesAt(node.depth);
    return row[row.indexOf(node) + (key === "ArrowLeft" ? -1 : 1)];
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const node = this.current || this.zoomed;
    if (event.key === "Enter") {
      this.zoom(node);
    } else if (event.key.startsWith("Arrow")) {
      const next = this.neighbour(node, event.key) ?? node;
      const y = next.depth * ROW_HEIGHT;
      const least = y + 2 * ROW_HEIGHT - this.element.clientHeight;
      this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, least), y);
      this.point(next, null);
    } else if (event.key === "f" && node.frame >= 0) {
      this.onFocus(node.frame);
    } else if (event.key === "c" && node.frame >= 0 && navigator.clipboard) {
      navigator.clipboard.writeText(profile.frames[node.frame].name);
    } else {
      return;
    }
    event.preventDefault();
  }
}
