// The whole fleet: every GPU's verdict, the ranking of the nodes, distributions and curves.

const MARKS = { pass: "", warn: "!", fail: "✕", untested: "?" };
const FIGURES = {
  to_peers: "the rate, against its peers",
  power_w: "power, W",
  max_temp_c: "the highest temperature, °C",
  clock_mhz: "the device's clock, MHz",
};

// A browser draws this many points without delay. If there are more, the GPUs that pass get no point.
const MOST_DOTS = 6000;

const marker = (verdicts, size) => ({
  color: verdicts.map((verdict) => TONES[verdict]),
  symbol: verdicts.map((verdict) => SYMBOLS[verdict]),
  opacity: 1,
  size: verdicts.map((verdict) => (verdict === "pass" ? size : 9)),
});
const opensViews = (graph) => graph.on("plotly_click", ({ points }) => points[0].customdata && goTo(points[0].customdata));

// The map is one stop for the Tab key, and the arrow keys move within it.
function drawFleetMap() {
  const links = DATA.nodes.map((node) => {
    const cells = node.gpus.map((gpu) => {
      const cell = element("span", `cell ${gpu.verdict}`, MARKS[gpu.verdict]);
      cell.title = `GPU ${gpu.index}: ${[gpu.verdict, ...causesOf(gpu)].join(", ")}`;
      return cell;
    });
    const name = node.verdict === "pass" ? node.name : `${MARKS[node.verdict] ?? "?"} ${node.name}`;
    const made = link({ node: node.name }, element("div", "name", name), element("div", "cells", ...cells));
    return Object.assign(made, { className: node.verdict, ariaLabel: `${node.name}: ${node.verdict}` });
  });
  byId("fleet-map").replaceChildren(...links);
  byId("fleet-map").onkeydown = (event) => {
    const across = links.filter((one) => one.offsetTop === links[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    links[links.indexOf(event.target) + step]?.focus();
  };
}

function drawRanking() {
  const ranked = DATA.nodes.filter((node) => node.speed !== null);
  if (!ranked.length) return byId("ranking").parentElement.remove();
  ranked.sort((a, b) => a.speed - b.speed);
  const places = [...ranked.keys()];
  const dots = {
    mode: "markers", cliponaxis: false,
    x: ranked.map((node) => node.speed), y: places, customdata: ranked.map((node) => ({ node: node.name })),
    hovertext: ranked.map((node) => literal(`${node.name}: ${(100 * node.speed).toFixed(1)}%, ${node.verdict}`)),
    hoverinfo: "text",
    marker: marker(ranked.map((node) => node.verdict), ranked.length > 24 ? 5 : 9),
  };
  const names = { tickvals: places, ticktext: ranked.map((node) => literal(shortened(node.name, 24))) };
  const pad = 0.5 + ranked.length / 40;
  const range = [ranked.length - 1 + pad, -pad];
  const table = () => [["node", "speed against its peers", "verdict"], ...ranked.map((node) => [node.name, node.speed, node.verdict])];
  plot(byId("ranking"), [dots], {
    height: Math.min(126 + 24 * ranked.length, 480),
    xaxis: axis("speed against its peers, %", { tickformat: ".1~%", autorangeoptions: { include: [0.95, 1.01] } }),
    yaxis: ranked.length > 24 ? axis("nodes, the slowest first", { range, showticklabels: false }) : axis("", { ...names, range }),
  }, table).then(opensViews);
}

const loadsWith = (figure) => DATA.loads.filter((load) => load[figure].some((value) => value !== null));

function drawDistributions(figure) {
  const loads = loadsWith(figure);
  const crowded = loads.reduce((sum, load) => sum + load.gpu.length, 0) > MOST_DOTS;
  const rows = loads.map((load, row) => {
    const known = load.gpu.map((gpu, n) => ({ gpu: GPUS[gpu], value: load[figure][n], rate: load.value[n] })).filter((dot) => dot.value !== null);
    // Multiples of the golden ratio spread the dots across their row evenly, and alike on every load.
    return known.map(({ gpu, value, rate }, n) => ({
      gpu,
      x: value,
      y: row + (((n * 0.618) % 1) - 0.5) / 2,
      hover: literal(`${gpu.node.name} GPU ${gpu.index}: ${figure === "to_peers" ? `${rate} ${load.unit}` : value}`),
    }));
  });
  const boxes = rows.map((dots, row) => ({
    type: "box", orientation: "h", y0: row, x: dots.map((dot) => dot.x), width: 0.7, boxpoints: false, hoverinfo: "skip",
    line: { color: "#aab6c5", width: 1 }, fillcolor: "rgba(125,155,189,0.18)",
  }));
  const dots = rows.flat().filter((dot) => !crowded || dot.gpu.verdict !== "pass").slice(0, MOST_DOTS);
  dots.sort((a, b) => (a.gpu.verdict !== "pass") - (b.gpu.verdict !== "pass"));
  const scatter = {
    mode: "markers", x: dots.map((dot) => dot.x), y: dots.map((dot) => dot.y),
    customdata: dots.map((dot) => viewOf(dot.gpu)), hovertext: dots.map((dot) => dot.hover), hoverinfo: "text",
    marker: marker(dots.map((dot) => dot.gpu.verdict), GPUS.length > 64 ? 3 : 6),
  };
  const names = { tickvals: [...loads.keys()], ticktext: loads.map((load) => tickLabel(load.label, byId("distributions"))) };
  const table = () => [
    ["load", "node", "GPU", FIGURES[figure], "verdict"],
    ...rows.flatMap((own, n) => own.map(({ gpu, x }) => [loads[n].label, gpu.node.name, gpu.index, x, gpu.verdict])),
  ];
  plot(byId("distributions"), [...boxes, scatter], {
    height: 110 + 32 * loads.length,
    margin: { l: 10, r: 10, t: 30, b: 64 },
    // The axis is on top, since a long list runs off the screen.
    xaxis: axis(FIGURES[figure], { side: "top", nticks: 6, ...(figure === "to_peers" && { tickformat: "+.1~%", zeroline: true, zerolinecolor: "#aab6c5" }) }),
    yaxis: axis("", { ...names, range: [loads.length - 0.5, -0.5], showgrid: false, fixedrange: true }),
  }, table).then(opensViews);
  byId("distributions-note").textContent =
    `A box holds the middle half of the GPUs. ${crowded ? "Only the GPUs that do not pass have a mark" : "Each GPU has a mark"}: ` +
    "✕ if it fails and ▲ if it warns, under any load. Click one to see that GPU.";
}

PLOTS.curve = (target, { points, unit, across }) => {
  const x = points.map((point) => literal(point.at));
  const line = (name, more) => ({ name, x, y: points.map((point) => point[name]), mode: "lines", line: { width: 0 }, ...more });
  const traces = [
    line("least"),
    line("most", { fill: "tonexty", fillcolor: "rgba(125,155,189,0.25)" }),
    line("median", { mode: "lines+markers", line: { color: TONES.info }, cliponaxis: false }),
  ];
  const yaxis = axis(unit, { rangemode: "tozero", hoverformat: ".4~g" });
  plot(target, traces, { height: 300, hovermode: "x unified", xaxis: axis(across, { type: "category", dtick: x.length > 24 ? 8 : 1 }), yaxis });
};

PLOTS.rails = (target, { nodes, cells, usual }) => {
  const gpus = ascending(cells.map((cell) => cell.gpu));
  const byPlace = new Map(cells.map((cell) => [`${cell.gpu} ${cell.node}`, cell]));
  const matrix = (pick, blank) =>
    nodes.map((node) => gpus.map((gpu) => (byPlace.has(`${gpu} ${node}`) ? pick(byPlace.get(`${gpu} ${node}`)) : blank)));
  const trace = {
    type: "heatmap",
    x: gpus.map(String), y: nodes.map((_, n) => n), z: matrix((cell) => cell.value, null),
    text: matrix((cell) => cell.label, ""), texttemplate: "%{text}", textfont: { size: 11 },
    hovertext: matrix((cell) => literal(cell.hover), ""), hoverinfo: "text",
    colorscale: [[0, "#d98880"], [0.85, "#f3d9a4"], [0.95, "#dbe5f0"], [1, "#dbe5f0"]],
    zmin: (usual || 1) / 2, zmax: usual || 1, xgap: 2, ygap: 2, showscale: false,
  };
  const names = { tickvals: nodes.map((_, n) => n), ticktext: nodes.map((node) => literal(shortened(node, 24))) };
  const table = () => [["node", "GPU", "Gbit/s", "label"], ...cells.map((cell) => [cell.node, cell.gpu, cell.value, cell.hover])];
  target.style.minWidth = `${120 + 56 * gpus.length}px`;
  plot(target, [trace], {
    plot_bgcolor: "#f4f6f9",
    height: 126 + 20 * nodes.length,
    margin: { l: 10, r: 10, t: 50, b: 64 },
    xaxis: axis("GPU", { type: "category", side: "top", showgrid: false, fixedrange: true }),
    yaxis: axis("", { ...names, autorange: "reversed", showgrid: false, fixedrange: true }),
  }, table);
};
