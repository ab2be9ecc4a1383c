// The plots of `fleet history`: the same figures over time, for all nodes and for the GPUs of one.

const PALETTE = ["#2563a8", "#257a46", "#7046b5", "#0f8b9c", "#8a5a44", "#c2569b", "#6b7a1f", "#5d6877"];
const FLAGGED = { warn: colour("fail"), info: TONES.warn };
const MOST_LABELS = 8;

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
function trace(line, panel, tone) {
  const values = panel.values(line);
  const series = new Map();
  values.forEach((value, n) => {
    const key = panel.counts ? 0 : line.series[n];
    if (value !== null) series.set(key, [...(series.get(key) ?? []), n]);
  });
  const order = [...series.values()].flatMap((own) => [...own, null]);
  const flagged = FLAGGED[line.severity];
  return {
    name: literal(shortened(line.name, 40)),
    x: order.map((n) => (n === null ? null : DATA.times[line.run[n]])),
    y: order.map((n) => (n === null ? null : values[n])),
    mode: "lines+markers",
    line: { color: flagged ?? tone, width: flagged ? 2.5 : 1 },
    marker: { size: flagged ? 5 : 3 },
    zorder: flagged ? 1 : 0,
    hovertemplate: "%{x|%Y-%m-%d}: %{y:.4~g}<extra>%{fullData.name}</extra>",
  };
}

function drawPanels(holder, shown, lines, marks, { tone, legend, onClick }) {
  for (const old of holder.querySelectorAll(".js-plotly-plot")) Plotly.purge(old);
  const known = (panel) => lines.flatMap(panel.values).filter((value) => value !== null);
  const filled = shown.filter((panel) => known(panel).some((value) => !panel.counts || value > 0));
  const targets = filled.map(() => element("div", "plot"));
  holder.replaceChildren(...filled.map((panel, n) => element("div", "", element("h3", "", panel.title), targets[n])));
  if (!filled.length) holder.append(element("p", "note", "These runs hold no figure to draw."));
  filled.forEach((panel, n) => {
    const at = (mark) => ({ x: DATA.times[mark.run], yref: "paper" });
    const reach = panel.least ? { autorangeoptions: { include: [-panel.least, panel.least] } } : {};
    plot(targets[n], lines.map((line, number) => trace(line, panel, tone(number))), {
      height: 280,
      showlegend: legend,
      hovermode: "closest",
      xaxis: axis("time of the run, UTC", { type: "date" }),
      yaxis: axis(panel.title.split(", ")[1] ?? "errors", { ...reach, rangemode: panel.counts ? "tozero" : "normal" }),
      shapes: marks.map((mark) => ({
        type: "line", x0: at(mark).x, x1: at(mark).x, yref: "paper", y0: 0, y1: 1,
        line: { color: colour("faint"), width: 1, dash: "dot" },
      })),
      annotations: marks.slice(-MOST_LABELS).map((mark) => ({
        ...at(mark), y: 1, xanchor: "right", yanchor: "top", textangle: -90,
        text: literal(mark.text), showarrow: false, font: { size: 10, color: colour("faint") },
      })),
    });
    if (onClick) targets[n].on("plotly_click", ({ points }) => onClick(points[0].curveNumber));
  });
}

function showNode(number) {
  const node = DATA.nodes[number];
  const own = byId("own").checked;
  byId("node-choice").selectedIndex = number;
  drawPanels(byId("node-plots"), panels(own, !own), node.gpus, node.marks, {
    tone: (n) => PALETTE[n % PALETTE.length],
    legend: true,
  });
}

const links = [...document.querySelectorAll("a[data-node]")];
for (const link of links) link.onclick = () => showNode(Number(link.dataset.node));
for (const table of DATA.tables) byId("tables").append(element("div", "card", drawTable(table)));

const fleetLines = [
  ...DATA.nodes.map((node, number) => ({ ...node, number })),
  ...DATA.nodes.flatMap((node, number) =>
    node.gpus.filter((gpu) => gpu.severity).map((gpu) => ({ ...gpu, name: `${node.name} ${gpu.name}`, lifetime: [], number })),
  ),
];
drawPanels(byId("fleet-plots"), panels(false, false), fleetLines, DATA.marks, {
  tone: () => TONES.pass,
  legend: false,
  onClick: (line) => {
    showNode(fleetLines[line].number);
    byId("node").scrollIntoView();
  },
});
if (DATA.nodes.length) {
  fillSelect(byId("node-choice"), DATA.nodes.map((node) => node.name), showNode);
  byId("own").onchange = () => showNode(byId("node-choice").selectedIndex);
  showNode(Number(links[0]?.dataset.node ?? 0));
} else byId("node").remove();
