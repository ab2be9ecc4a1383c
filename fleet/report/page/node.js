// One node: its findings, its chassis, who heats whom, its links and its tables.

const LAYOUT_NOTES = {
  airflow: "Each GPU is drawn in its row along the airflow.",
  groups: "No map of this chassis is known: the rows are the groups that were measured, the coolest first.",
  unknown: "No map of this chassis is known: the GPUs are in the order of their indices.",
};

// One fixed scale, from blue at 40 °C to red at 90 °C, so that two nodes can be compared by eye.
function temperatureColour(degrees) {
  if (degrees === null) return "var(--card)";
  const share = Math.min(Math.max((degrees - 40) / 50, 0), 1);
  const [tone, strength] = share < 0.5 ? ["cool", 1 - 2 * share] : ["hot", 2 * share - 1];
  return `color-mix(in srgb, var(--${tone}) ${Math.round(100 * strength)}%, var(--mild))`;
}

function drawGpu(index, gpu, chosen) {
  if (!gpu) return element("div", "gpu", element("div", "top", `GPU ${index}`));
  const lines = [
    gpu.power_w !== null && `${gpu.power_w.toFixed(0)} W mean`,
    gpu.speed !== null && `speed ${(100 * gpu.speed).toFixed(1)}%`,
    gpu.module !== null && `module ${gpu.module}`,
    gpu.group && `${gpu.group} group`,
    gpu.behind.length && `behind GPU ${gpu.behind.join(", ")}`,
  ];
  const card = element(
    "div",
    `gpu ${gpu.verdict}`,
    element("div", "top", link(viewOf(gpu), `GPU ${index}`), badge(gpu.verdict)),
    element("div", "degrees", gpu.temp_c === null ? "–" : `${gpu.temp_c.toFixed(0)} °C`),
    ...lines.filter(Boolean).map((line) => element("div", "", line)),
    element("b", "", causesOf(gpu).join(", ")),
  );
  card.ariaCurrent = gpu === chosen;
  card.style.background = temperatureColour(gpu.temp_c);
  return card;
}

function drawChassis({ layout, gpus }, chosen) {
  const air = (words) => (layout.kind === "airflow" ? element("div", "air", words) : null);
  const row = (indices) => element("div", "row", ...indices.map((i) => drawGpu(i, gpus.find((gpu) => gpu.index === i), chosen)));
  const tray = (rows) => element("div", "tray", air("↓ air in, front ↓"), ...rows.map(row), air("↓ air out, rear ↓"));
  byId("chassis-title").textContent = layout.title ? `Chassis: ${layout.title}` : "Chassis";
  byId("chassis").replaceChildren(...layout.trays.map(tray));
  byId("chassis-note").textContent = gpus.length
    ? `${LAYOUT_NOTES[layout.kind]} The temperature is the highest of the run. ${DATA.power_note}`
    : "This node showed no GPU.";
}

// The scale reaches at least this far, so that the noise of an uncoupled node does not look like heat.
const LEAST_FULL_SCALE_K_PER_W = 0.015;

function drawCoupling({ pairs, own, missing_reasons }) {
  if (!pairs.length) {
    unplot(byId("coupling"));
    byId("coupling-note").textContent = missing_reasons
      ? `${missing_reasons} The plan “thermal” measures it.`
      : "Cannot tell: there is no pair of GPUs with readings over time.";
    return;
  }
  const short = (value) => (Math.round(1000 * value) ? value.toFixed(3) : "0");
  const cells = pairs.map(([source, target, value, low, high]) => ({
    row: target,
    column: source,
    value,
    label: value === null ? "?" : short(value),
    hover: `GPU ${source} heats GPU ${target}: ${value === null ? "cannot tell" : `${value} K/W (${low} to ${high})`}`,
  }));
  const most = Math.max(LEAST_FULL_SCALE_K_PER_W, ...cells.map((cell) => cell.value));
  for (const [index, value] of own.filter((gpu) => gpu[1] !== null)) {
    const label = `(${short(value)})`;
    cells.push({ row: index, column: index, value: null, label, hover: `GPU ${index} heats itself: ${value} K/W` });
  }
  const scale = [[0, "#fffaf0"], [0.5, "#f9a65a"], [1, "#b3261e"]];
  heatMap(byId("coupling"), cells, { rows: "heated GPU", columns: "heating GPU", unit: "K/W", scale, least: 0, most });
  byId("coupling-note").textContent =
    `Each figure is the steady rise in K/W. Brackets mark a GPU's own power. The CSV has the 95% intervals. ${missing_reasons}`;
}

function drawLinks(matrices) {
  all("#peer-copies .plot").forEach(unplot);
  const targets = matrices.map(() => element("div", "plot"));
  const cards = matrices.map(({ label }, n) => element("div", "scroll", element("h3", "", label), targets[n]));
  byId("peer-copies").replaceChildren(...cards);
  matrices.forEach(({ unit, cells, lower_is_better: lower }, n) => {
    const drawn = cells.map(([row, column, value]) => ({
      row, column, value,
      label: value === null ? "error" : value < 1000 ? value.toPrecision(3) : value.toFixed(0),
      hover: `GPU ${row} to GPU ${column}: ${value === null ? "error" : `${value} ${unit}`}`,
    }));
    // From the best pair to half as good, so that a slow pair stands out and the noise does not.
    const values = cells.map((cell) => cell[2]).filter((value) => value !== null);
    const [least, most] = lower ? [Math.min(...values), 2 * Math.min(...values)] : [Math.max(...values) / 2, Math.max(...values)];
    const tones = ["#b3261e", "#f9a65a", "#dcebf7"];
    const scale = (lower ? tones.reverse() : tones).map((tone, step) => [step / 2, tone]);
    heatMap(targets[n], drawn, { rows: "from GPU", columns: "to GPU", unit, scale, least, most });
  });
}

function drawEvents(traces) {
  const rows = traces.flatMap((trace) =>
    trace.events.map(({ gpu, name, count, times, message }) => [utc(times[0]), trace.name, `${gpu ?? "-"}`, name, `${count}`, message]),
  );
  const columns = ["first, UTC", "run", "GPU", "event", "times", "first message"];
  byId("node-events").replaceChildren(drawTable({ columns, words: ["first, UTC", "run", "event", "first message"], rows }));
  byId("node-events").parentElement.hidden = !rows.length;
}

// Notes with the same advice are folded under it.
function drawFindings(node) {
  const notes = findingsOf(node).filter((finding) => finding.severity === "info");
  const folds = [...new Set(notes.map((note) => note.action))].map((action) => {
    const alike = notes.filter((note) => note.action === action);
    const where = alike[0].gpu ? `GPU ${alike.map((note) => note.gpu?.index).join(", ")}` : node.name;
    const title = `${DATA.remedies[alike[0].remedy]}: ${where} (${alike[0].cause})`;
    return element("details", "card", element("summary", "", title), element("p", "", ...prose(action)), ...alike.map(evidenceOf));
  });
  byId("node-findings").replaceChildren(...findingsOf(node).filter(isSerious).map(drawFinding), ...folds);
}

const evidenceOf = (finding) => element("p", "evidence", `${finding.message} `, link(viewOfFinding(finding), "Show on the plot"));

function drawFinding(finding) {
  const decision = ` ${DATA.remedies[finding.remedy]}: ${finding.gpu ? `GPU ${finding.gpu.index}` : "the node"} `;
  const title = element("h3", "", badge(finding.severity), decision, element("span", "cause", finding.cause));
  return element("div", `finding card ${finding.severity}`, title, element("p", "action", ...prose(finding.action)), evidenceOf(finding));
}

// A view has a `node`, and may have a `gpu`, the cause of a `finding`, and a `run`. Returns the element that it is about.
function showView(view) {
  const number = nodeNumber(view.node);
  const node = DATA.nodes[number];
  const gpu = node.gpus.find((one) => node.name === view.node && `${one.index}` === view.gpu);
  const finding = node.name === view.node ? (gpu ?? node).findings.find((one) => one.cause === view.finding) : undefined;
  if (node.name === view.node && (("gpu" in view && !gpu) || ("finding" in view && !finding))) {
    byId("no-such").textContent = `${node.name} has no such ${"gpu" in view && !gpu ? "GPU" : "finding"} in this report.`;
  }
  byId("node-choice").selectedIndex = number;
  all("#fleet-map a").forEach((one, n) => Object.assign(one, { ariaCurrent: n === number, tabIndex: n === number ? 0 : -1 }));
  drawFindings(node);
  drawChassis(node, gpu);
  drawCoupling(node.coupling);
  drawCase(gpu);

  const asked = node.traces.findIndex((trace) => `${trace.run + 1}` === view.run);
  const position = asked >= 0 ? asked : ((finding ?? (gpu?.findings ?? findingsOf(node)).find(isSerious))?.trace ?? 0);
  fillSelect(byId("run-choice"), node.traces.map((trace) => trace.name), (n) => goTo({ ...view, run: node.traces[n].run + 1 }));
  Object.assign(byId("run-choice"), { selectedIndex: position, hidden: node.traces.length < 2 });
  byId("followed").replaceChildren(...(finding ? [drawFinding(finding)] : []));
  drawTimeline(node, position, gpu, finding);
  drawEvents(node.traces);

  const copies = byId("peer-copies");
  copies.parentElement.hidden = !node.links.length;
  copies.parentElement.open = findingsOf(node).some((one) => isSerious(one) && ["nvlink", "pcie"].includes(one.cause));
  whenUnfolded(copies, () => drawLinks(node.links));
  const delivered = byId("node-delivered");
  delivered.parentElement.hidden = !node.delivered.length;
  whenUnfolded(delivered, () => delivered.replaceChildren(...node.delivered.map((table) => drawTable(table))));
  byId("node-inventory").replaceChildren(...node.inventory.map((table) => drawTable(table)));
  return byId(byId("no-such").textContent ? "node" : finding ? "over-time" : gpu ? "gpu-case" : "node");
}
