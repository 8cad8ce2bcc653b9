// Zoom and search for the SVG flame graph, which is complete without them.
"use strict";
(() => {
  const CHARACTER_WIDTH = 6.7;
  const TEXT_INSET = 3;
  const ROUNDING = 0.001;
  const HINT = "Click a frame to zoom. Press / to search and Esc to reset.";
  const [reset, search, status] = ["reset", "search", "status"].map((id) =>
    document.getElementById(id));
  const number = (element, name) => Number(element.getAttribute(name));

  function readBox(element) {
    const title = element.firstChild.textContent;
    const rects = [...element.querySelectorAll("rect")];
    const width = number(rects[0], "width");
    return {
      element, title, rects, width,
      name: title.slice(0, title.lastIndexOf(" (")).replace(/_\[[kji]\]$/, ""),
      x: number(rects[0], "x"),
      y: number(rects[0], "y"),
      shares: rects.map((rect) => number(rect, "width") / width),
    };
  }

  function place(box, x, width) {
    const text = box.element.lastChild;
    const room = Math.floor((width - 2 * TEXT_INSET) / CHARACTER_WIDTH);
    box.rects.forEach((rect, i) => {
      rect.setAttribute("x", x + width * (1 - box.shares[i]));
      rect.setAttribute("width", width * box.shares[i]);
    });
    text.setAttribute("x", x + TEXT_INSET);
    if (box.name.length <= room) text.textContent = box.name;
    else text.textContent = room < 3 ? "" : box.name.slice(0, room - 1) + "\u2026";
  }

  const covers = (outer, inner) =>
    outer.y <= inner.y && outer.x <= inner.x + ROUNDING &&
    outer.x + outer.width >= inner.x + inner.width - ROUNDING;

  function zoom(boxes, target) {
    const root = boxes[0];
    const scale = root.width / target.width;
    for (const box of boxes) {
      const inside = covers(target, box);
      const outer = !inside && covers(box, target);
      box.element.classList.toggle("hidden", !inside && !outer);
      box.element.classList.toggle("outer", outer);
      if (inside) place(box, root.x + (box.x - target.x) * scale, box.width * scale);
      else if (outer) place(box, root.x, root.width);
    }
    reset.textContent = target === root ? "" : "Reset zoom";
  }

  // Boxes come parents first and left to right, so a match inside another adds nothing.
  function mark(boxes, text) {
    let end = 0;
    let matched = 0;
    for (const box of boxes) {
      const matches = text !== "" && box !== boxes[0] && box.name.toLowerCase().includes(text);
      box.element.classList.toggle("match", matches);
      if (matches && box.x >= end - ROUNDING) {
        matched += box.width;
        end = box.x + box.width;
      }
    }
    return `${((100 * matched) / boxes[0].width).toFixed(1)}%`;
  }

  const graphs = [...document.querySelectorAll(".graph")]
    .map((graph) => [...graph.children].map(readBox))
    .filter((boxes) => boxes.length > 0);

  function find(text) {
    const shares = graphs.map((boxes) => mark(boxes, text.toLowerCase()));
    search.textContent = text ? `Matched ${shares.slice(0, 3).join(", ")} | Search` : "Search";
  }

  const ask = () => find(window.prompt("Highlight the frames whose name contains:") ?? "");
  const unzoom = () => graphs.forEach((boxes) => zoom(boxes, boxes[0]));

  for (const boxes of graphs) {
    for (const box of boxes) {
      box.element.onclick = () => zoom(boxes, box);
      box.element.onmouseenter = () => (status.textContent = box.title);
      box.element.onmouseleave = () => (status.textContent = HINT);
    }
  }
  search.onclick = ask;
  reset.onclick = unzoom;
  window.onkeydown = (event) => {
    if (event.key === "/") {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      unzoom();
      find("");
    }
  };
  search.textContent = "Search";
  status.textContent = HINT;
})();
