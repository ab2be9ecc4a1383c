// The plots of `fleet history`: the same figures over time, for all nodes and for the GPUs of one.

const FLAGGED = { warn: TONES.fail, info: TONES.warn };
const MOST_LABELS = 8;
const MOST_NAMED = 16; // lines in the legend of the whole fleet

const relative = (title, figure, own, least) => ({
  title: `${title}, ${own ? "own " : ""}change in %`,
  values: (line) => line[own ? "own_change" : "change"][figure].map((share) => (share === null ? null : 100 * share)),
  least,
});

// `least` is the axis's smallest reach on either side, so that noise does not look like a change.
const panels = (own, levels) => [
  relative("Compute rate", "compute", own, 2),
  relative("Memory rate", "memory", own, 2),
  relative("Host copies", "host_copy", own, 10),
  levels ? { title: "Thermal resistance, K/W", values: (line) => line.k_per_w } : relative("Thermal resistance", "resistance", own, 15),
  levels ? { title: "Power at equal work, W", values: (line) => line.power_w } : relative("Power at equal work", "power", own, 4),
  { title: "Errors during the run", values: (line) => line.errors, counts: true },
  { title: "Corrected ECC errors in the GPU's life", values: (line) => line.lifetime ?? [], counts: true },
];

// A null between two series keeps Plotly from joining points that cannot be compared.
function trace(line, panel, style) {
  const values = panel.values(line);
  const series = new Map();
  values.forEach((value, n) => {
    const key = panel.counts ? 0 : line.series[n];
    if (value !== null) series.set(key, [...(series.get(key) ?? []), n]);
  });
  const order = [...series.values()].flatMap((own) => [...own, null]);
  return {
    name: literal(shortened(line.name, 40) + (line.severity ? ` ${line.severity.toUpperCase()}` : "")),
    x: order.map((n) => (n === null ? null : DATA.times[line.run[n]])),
    y: order.map((n) => (n === null ? null : values[n])),
    ...style,
    zorder: line.severity ? 1 : 0,
    hovertemplate: "%{x|%Y-%m-%d}: %{y:.4~g}<extra>%{fullData.name}</extra>",
  };
}

function drawPanels(holder, shown, lines, marks, { style, onClick }) {
  all(".plot", holder).forEach(unplot);
  const known = (panel) => lines.flatMap(panel.values).filter((value) => value !== null);
  const filled = shown.filter((panel) => known(panel).some((value) => !panel.counts || value > 0));
  const targets = filled.map(() => element("div", "plot"));
  holder.replaceChildren(...filled.map((panel, n) => element("div", "", element("h3", "", panel.title), targets[n])));
  if (!filled.length) holder.append(element("p", "note", "These runs hold no figure to draw."));
  filled.forEach((panel, n) => {
    const at = (mark) => ({ x: DATA.times[mark.run], yref: "paper" });
    const reach = panel.least ? { autorangeoptions: { include: [-panel.least, panel.least] } } : {};
    plot(targets[n], lines.map((line, number) => trace(line, panel, style(line, number))), {
      height: 280,
      showlegend: true,
      hovermode: "closest",
      xaxis: axis("time of the run, UTC", { type: "date" }),
      yaxis: axis(panel.title.split(", ")[1] ?? "errors", { ...reach, rangemode: panel.counts ? "tozero" : "normal" }),
      shapes: marks.map((mark) => ({
        type: "line", x0: at(mark).x, x1: at(mark).x, yref: "paper", y0: 0, y1: 1,
        line: { color: TONES.faint, width: 1, dash: "dot" },
      })),
      annotations: marks.slice(-MOST_LABELS).map((mark) => ({
        ...at(mark), y: 1, xanchor: "right", yanchor: "top", textangle: -90,
        text: literal(mark.text), showarrow: false, font: { size: 10, color: TONES.faint },
      })),
    });
    if (onClick) targets[n].on("plotly_click", ({ points }) => onClick(points[0].curveNumber));
  });
}

const ownStyle = (line, n) => lineStyle(n, line.severity ? 2.5 : 1, FLAGGED[line.severity]);

// A view has a `node`, and `own` if what the fleet did together is taken out.
function showView(view) {
  const number = nodeNumber(view.node);
  const { name, gpus, marks } = DATA.nodes[number];
  const own = "own" in view;
  byId("node-choice").selectedIndex = number;
  byId("own").checked = own;
  byId("own").onchange = () => goTo({ node: name, own: own ? null : 1 });
  drawPanels(byId("node-plots"), panels(own, !own), gpus, marks, { style: ownStyle });
  return byId("node");
}

for (const table of DATA.tables) byId("tables").append(element("div", "card", drawTable(table)));

const fleetLines = [
  ...DATA.nodes.map((node) => ({ ...node, node: node.name })),
  ...DATA.nodes.flatMap(({ name, gpus }) =>
    gpus.filter((gpu) => gpu.severity).map((gpu) => ({ ...gpu, name: `${name} ${gpu.name}`, lifetime: [], node: name })),
  ),
];
const flagged = fleetLines.filter((line) => line.severity);
const PLAIN_STYLE = { mode: "lines+markers", line: { color: TONES.pass, width: 1 }, marker: { size: 3 }, showlegend: false };
drawPanels(byId("fleet-plots"), panels(false, false), fleetLines, DATA.marks, {
  style: (line) => (line.severity ? { ...ownStyle(line, flagged.indexOf(line)), showlegend: flagged.indexOf(line) < MOST_NAMED } : PLAIN_STYLE),
  onClick: (line) => goTo({ node: fleetLines[line].node }),
});
if (DATA.nodes.length) {
  fillSelect(byId("node-choice"), DATA.nodes.map((node) => node.name), (n) => goTo({ node: DATA.nodes[n].name, own: byId("own").checked ? 1 : null }));
} else byId("node").remove();

const found = [...new Set(all("#findings a").map((one) => one.dataset.node))].map((node) => ({ node }));
preparePrinting(found, showView, followAddress(showView, found[0] ?? (DATA.nodes[0] && { node: DATA.nodes[0].name })));
