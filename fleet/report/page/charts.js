// Charts and their legends. They are drawn for white paper, and the style sheet adapts them to a dark theme.

const PLOTS = {}; // the functions that draw a section's plots, by name
const TONES = { pass: "#7d9bbd", warn: "#e08a00", fail: "#dc3030", untested: "#8a63d2", incomplete: "#8a63d2", info: "#2f7fd0", faint: "#7b8696" };
const SYMBOLS = { pass: "circle", warn: "triangle-up", fail: "x", untested: "square", incomplete: "square" };
const GLYPHS = {
  circle: "●", square: "■", diamond: "◆", "triangle-down": "▼", "circle-open": "○", "square-open": "□", "diamond-open": "◇", cross: "✚",
  "triangle-up": "▲", x: "✕",
};
const DASHES = { solid: "", dot: "2 3", dash: "7 4", dashdot: "7 3 2 3", longdash: "13 4", longdashdot: "13 3 2 3" };
// Reds are kept for what warns or fails.
const LINE_COLOURS = ["#2f7fd0", "#17b0c4", "#2c9a48", "#9bb53a", "#7468e8", "#b57edc", "#4f8f8b", "#8a94a0"];
const NARROW_PX = 560;

// Plotly reads HTML tags, including links, in every text that it is given.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const unescaped = (text) => text.replaceAll("<br>", " ").replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

// On a phone, a long name beside an axis takes two lines, to leave room for the data.
function tickLabel(text, target) {
  if (target.clientWidth >= NARROW_PX) return literal(shortened(text, 48));
  const [, first, rest] = text.match(/^(.{1,20}(?= |$)|.{0,20}) ?(.*)/s);
  return rest ? `${literal(first)}<br>${literal(shortened(rest, 20))}` : literal(first);
}

const axis = (title, more = {}) => ({
  title: { text: literal(title), standoff: 8, font: { size: 12 } },
  gridcolor: "#edf0f4",
  zeroline: false,
  automargin: true,
  ...more,
});

// The n-th line of a chart has a symbol of its own, so that it is not told by its colour alone.
const lineStyle = (n, width, color = LINE_COLOURS[n % 8]) => ({
  mode: "lines+markers",
  line: { color, width, dash: Object.keys(DASHES)[(n >> 3) % 6] },
  marker: { symbol: Object.keys(GLYPHS)[n % 8], size: 7, maxdisplayed: 10 },
});

// A plot can be saved as a picture and passed on, so each simulated plot carries its own mark.
const SIMULATED_MARK = {
  text: "SIMULATED",
  xref: "paper", yref: "paper", x: 1, y: 0, xanchor: "right", yanchor: "top", yshift: -44,
  showarrow: false,
  font: { size: 10, color: "#a86400" },
};
const marked = (annotations = []) => (DATA.simulated ? [...annotations, { ...SIMULATED_MARK }] : annotations);

function swatch({ mode, line = {}, marker = {} }) {
  const [picture, stroke] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  stroke.setAttribute("d", "M0 7H34");
  Object.assign(stroke.style, { strokeWidth: Math.max(line.width ?? 2, 1.5), strokeDasharray: DASHES[line.dash] ?? "" });
  picture.append(stroke);
  const symbol = mode.includes("markers") ? (GLYPHS[marker.symbol ?? "circle"] ?? null) : null;
  const made = element("span", "swatch", mode.includes("lines") ? picture : null, symbol);
  made.style.color = line.color ?? marker.color;
  return made;
}

// Plotly's own legend cuts off what does not fit, and takes no keys. Lines that are chosen here are shown alone.
function legend(graph) {
  const group = (trace) => trace.legendgroup ?? trace.name;
  const listed = graph.data.filter((trace) => trace.showlegend !== false);
  const groups = new Set(listed.map(group));
  const chosen = new Set();
  const entries = listed.map((trace) => {
    const entry = element("button", "", swatch(trace), unescaped(trace.name));
    entry.ariaPressed = false;
    entry.onclick = () => {
      if (!chosen.delete(group(trace))) chosen.add(group(trace));
      entry.ariaPressed = chosen.has(group(trace));
      const isShown = (one) => !chosen.size || chosen.has(group(one)) || !groups.has(group(one));
      Plotly.restyle(graph, { visible: graph.data.map(isShown) });
    };
    return entry;
  });
  return element("div", "key", ...entries);
}

function fitPlot(graph) {
  if (graph.layout && graph.clientWidth && graph.clientWidth !== graph.layout.width) Plotly.relayout(graph, { width: graph.clientWidth });
}

const widths = new ResizeObserver((changes) => requestAnimationFrame(() => changes.forEach(({ target }) => fitPlot(target))));

// `rows` is for `saveButtons`.
function plot(target, traces, { showlegend, ...layout }, rows) {
  target.querySelector(".under")?.remove();
  target.hidden = false;
  const common = {
    width: target.clientWidth,
    font: { family: "system-ui, sans-serif", size: 12, color: "#1b2430" },
    margin: { l: 50, r: 10, t: 24, b: 64 },
    showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
  };
  const drawing = Plotly.newPlot(target, traces, { ...common, ...layout, annotations: marked(layout.annotations) }, { displayModeBar: false });
  target.append(element("div", "under", showlegend ? legend(target) : null, saveButtons(target, rows)));
  Object.assign(target, { role: "figure", ariaLabel: chartTitle(target) });
  widths.observe(target);
  return drawing;
}

function unplot(target) {
  widths.unobserve(target);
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
  target.style.minWidth = `${44 + 35 * indices.length}px`; // below this, its card scrolls
  const small = indices.length > 8 || target.parentElement.clientWidth < NARROW_PX;
  const trace = {
    type: "heatmap",
    x: indices.map(String), y: indices.map(String), z: matrix((cell) => cell.value, null),
    text: matrix((cell) => cell.label, ""), texttemplate: "%{text}", textfont: { size: small ? 9 : 12 },
    hovertext: matrix((cell) => literal(cell.hover), ""), hoverinfo: "text",
    colorscale: scale, zmin: least, zmax: most, xgap: 2, ygap: 2,
    colorbar: { title: { text: literal(unit) }, orientation: "h", thickness: 8, outlinewidth: 0, nticks: 4 },
  };
  const categories = { type: "category", showgrid: false, fixedrange: true, dtick: 1 };
  return plot(target, [trace], {
    height: indices.length > 8 ? 520 : 380,
    margin: { l: 40, r: 2, t: 24, b: 64 },
    plot_bgcolor: "#f4f6f9",
    xaxis: axis(columns, categories),
    yaxis: axis(rows, { ...categories, autorange: "reversed" }),
  });
}
