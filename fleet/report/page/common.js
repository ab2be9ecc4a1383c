// What all parts of the page share. Every name must go through `element` or `literal`, so that it stays text.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const PLOTS = {}; // the functions that draw a section's plots, by name
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const TONES = { pass: "#7d9bbd", warn: "#e08a00", fail: colour("fail"), untested: colour("untested"), incomplete: colour("untested") };
const SYMBOLS = { pass: "circle", warn: "triangle-up", fail: "x", untested: "square", incomplete: "square" };
const BADGES = new Set(["FAIL", "WARN", "PASS", "UNTESTED", "INCOMPLETE", "WRONG", "ERROR", "SKIPPED", "BUSY"]);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== null));
  return made;
}

// Plotly reads HTML tags, including links, in every text that it is given.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const badge = (word) => element("span", `badge ${word.toLowerCase()}`, word.toUpperCase());
const ascending = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
const median = (numbers) => {
  const sorted = [...numbers].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

function fillSelect(select, names, choose) {
  select.replaceChildren(...names.map((name, number) => new Option(name, number)));
  select.onchange = () => choose(select.selectedIndex);
}

function drawTable({ title, columns, words, rows, note }) {
  const cell = (tag, text, n) => element(tag, words.includes(columns[n]) ? "words" : "", BADGES.has(text) ? badge(text) : text);
  const line = (tag, cells) => element("tr", "", ...cells.map((text, n) => cell(tag, text, n)));
  const head = element("thead", "", line("th", columns));
  const body = element("tbody", "", ...rows.map((row) => line("td", row.split("\t"))));
  const grid = element("div", rows.length > 40 ? "scroll long" : "scroll", element("table", "", head, body));
  return element("div", "", title ? element("h3", "", title) : null, grid, element("p", "note", note));
}

const axis = (title, more = {}) => ({
  title: { text: literal(title), standoff: 8 },
  gridcolor: "#edf0f4",
  zeroline: false,
  automargin: true,
  ...more,
});

// A plot can be saved as a picture and passed on, so each simulated plot carries its own mark.
const SIMULATED_MARK = {
  text: "SIMULATED",
  xref: "paper", yref: "paper", x: 1, y: 0, xanchor: "right", yanchor: "top", yshift: -30,
  showarrow: false,
  font: { size: 10, color: colour("warn") },
};
const marked = (annotations = []) => (DATA.simulated ? [...annotations, { ...SIMULATED_MARK }] : annotations);

// `rows` is for `addSaveButtons`.
function plot(target, traces, layout, rows) {
  target.hidden = false;
  target.style.height = `${layout.height}px`;
  const font = { family: "system-ui, sans-serif", size: 12, color: colour("ink") };
  const drawing = Plotly.newPlot(
    target,
    traces,
    { font, margin: { l: 50, r: 10, t: 24, b: 48 }, showlegend: false, ...layout, annotations: marked(layout.annotations) },
    { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] },
  );
  addSaveButtons(target, rows);
  return drawing;
}

function unplot(target) {
  Plotly.purge(target);
  target.hidden = true;
}

// `cells` are { row, column, value, label, hover }. A cell without a value shows only its label.
function heatMap(target, cells, { rows, columns, unit, scale, least, most }) {
  const indices = ascending(cells.flatMap((cell) => [cell.row, cell.column]));
  const matrix = (pick, blank) =>
    indices.map((row) =>
      indices.map((column) => {
        const cell = cells.find((each) => each.row === row && each.column === column);
        return cell ? pick(cell) : blank;
      }),
    );
  const trace = {
    type: "heatmap",
    x: indices.map(String), y: indices.map(String), z: matrix((cell) => cell.value, null),
    text: matrix((cell) => cell.label, ""), texttemplate: "%{text}", textfont: { size: indices.length > 8 ? 9 : 12 },
    hovertext: matrix((cell) => literal(cell.hover), ""), hoverinfo: "text",
    colorscale: scale, zmin: least, zmax: most, xgap: 2, ygap: 2,
    colorbar: { title: { text: literal(unit) }, thickness: 10, outlinewidth: 0 },
  };
  const categories = { type: "category", showgrid: false, fixedrange: true, dtick: 1 };
  return plot(target, [trace], {
    height: indices.length > 8 ? 500 : 360,
    plot_bgcolor: colour("paper"),
    xaxis: axis(columns, categories),
    yaxis: axis(rows, { ...categories, autorange: "reversed" }),
  });
}
