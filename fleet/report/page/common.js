// What all parts of a page share. Every name must go through `element` or `literal`, so that it stays text.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

function button(name, hint, onclick) {
  return Object.assign(element("button", "", name), { title: hint, ariaLabel: hint, onclick });
}

const badge = (word) => element("span", `badge ${word.toLowerCase()}`, word.toUpperCase());
const prose = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", "", part) : part));
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const utc = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ");
const ascending = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
const median = (numbers) => {
  const sorted = [...numbers].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

function fillSelect(select, names, choose) {
  select.replaceChildren(...names.map((name, number) => new Option(name, number)));
  select.onchange = () => choose(select.selectedIndex);
}

// What is folded is drawn only once it is unfolded, and one part at a time, so that a page with many charts answers at once.
const undrawn = new Map();
let nextDrawing;

// Returns whether there was anything to draw.
function drawNext() {
  const [target, draw] = [...undrawn].find(([one]) => !one.closest("details:not([open])")) ?? [];
  if (target && undrawn.delete(target)) draw();
  return Boolean(target);
}

function drawSoon() {
  clearTimeout(nextDrawing);
  nextDrawing = setTimeout(() => drawNext() && drawSoon());
}

function drawUnfolded() {
  while (drawNext());
}

function whenUnfolded(target, draw) {
  undrawn.set(target, draw);
  drawSoon();
}

document.addEventListener("toggle", drawSoon, true);
