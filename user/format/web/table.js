// The sortable table of functions.
/* global profile, rankFunctions, formatAmount, formatPercent, formatChange, sides, frameColour,
   changeColour, make, swatch */
/* exported FunctionTable */
"use strict";

const ROWS_AT_A_TIME = 200;

// A column has a title, a key to sort by, and the cell for a function's cost.
function numberColumn(title, key, format, decorate) {
  const cell = (cost) => {
    const element = make("td", { className: "number" }, format(key(cost)));
    if (decorate) decorate(element, key(cost));
    return element;
  };
  return { title, key, cell, className: "number" };
}

function costColumns(title, field, selection, column) {
  if (!profile.isComparison) {
    return [
      numberColumn(`${title} %`, (cost) => cost[field] / selection.total, formatPercent,
        (cell, share) => cell.style.setProperty("--bar", `${100 * share}%`)),
      numberColumn(title, (cost) => cost[field], (value) => formatAmount(column, value)),
    ];
  }
  const before = (cost) => sides(cost[field], cost[`${field}Part`]).before;
  const after = (cost) => sides(cost[field], cost[`${field}Part`]).after;
  return [
    numberColumn(`${title} change`, (cost) => after(cost) - before(cost), formatChange,
      (cell, change) => Math.abs(change) >= 5e-4 && cell.classList.add(change > 0 ? "grew" : "shrank")),
    numberColumn(`${title} before`, before, formatPercent),
    numberColumn(`${title} after`, after, formatPercent),
  ];
}

function textColumn(title, className, field, prefix) {
  const key = (cost) => profile.frames[cost.frame][field];
  const cell = (cost) => make("td", { className, title: key(cost) }, prefix(cost), key(cost));
  return { title, key, cell, className };
}

class FunctionTable {
  constructor(element, onChoose) {
    this.element = element;
    this.onChoose = onChoose;
    this.sortedBy = 0;
    this.descending = true;
    this.more = element.querySelector("#more");
    this.more.onclick = () => {
      this.limit += 5 * ROWS_AT_A_TIME;
      this.drawRows();
    };
  }

  show(selection, column, matches) {
    const colour = (cost) => profile.isComparison
      ? changeColour(cost.totalPart / cost.total) : frameColour(cost.frame, false);
    selection.costs = selection.costs || rankFunctions(selection);
    this.costs = selection.costs.filter((cost) => !matches || matches[cost.frame]);
    this.columns = [
      ...costColumns("Self", "self", selection, column),
      ...costColumns("Total", "total", selection, column),
      textColumn("Function", "name", "name", (cost) => swatch(colour(cost))),
    ];
    if (profile.frames.some((frame) => frame.module)) {
      this.columns.push(textColumn("File", "place", "module", () => ""));
    }
    this.element.querySelector("thead tr").replaceChildren(...this.columns.map((entry, index) =>
      make("th", { className: entry.className },
        make("button", { onclick: () => this.sortBy(index) }, entry.title))));
    this.sort();
  }

  sortBy(index) {
    const isNumber = this.columns[index].className === "number";
    this.descending = index === this.sortedBy ? !this.descending : isNumber;
    this.sortedBy = index;
    this.sort();
  }

  sort() {
    const { key } = this.columns[this.sortedBy];
    const sign = this.descending ? -1 : 1;
    this.costs.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))) || b.total - a.total);
    this.element.querySelectorAll("th").forEach((heading, index) => {
      if (index !== this.sortedBy) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    });
    this.limit = ROWS_AT_A_TIME;
    this.drawRows();
  }

  drawRows() {
    const rows = this.costs.slice(0, this.limit).map((cost) => make("tr", {
      tabIndex: 0,
      onclick: () => this.onChoose(cost.frame),
      onkeydown: (event) => event.key === "Enter" && this.onChoose(cost.frame),
    }, ...this.columns.map((column) => column.cell(cost))));
    this.element.querySelector("tbody").replaceChildren(...rows);
    this.more.hidden = this.costs.length <= this.limit;
    this.more.textContent = `Show more (${this.costs.length - this.limit} left)`;
  }
}
