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

// What is folded is drawn only once it is unfolded, so that a large page opens sooner.
const undrawn = new Map();

function drawUnfolded() {
  for (const [target, draw] of undrawn) {
    if (target.closest("details:not([open])")) continue;
    undrawn.delete(target);
    draw();
  }
}

function whenUnfolded(target, draw) {
  undrawn.set(target, draw);
  drawUnfolded();
}

document.addEventListener("toggle", drawUnfolded, true);
