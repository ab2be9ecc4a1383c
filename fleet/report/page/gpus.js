// The table of all GPUs, and each GPU's case as text that can be pasted into a ticket.

// Each GPU and finding learns what it belongs to.
for (const node of DATA.nodes) {
  const [{ columns, rows } = {}] = node.inventory;
  for (const finding of node.findings) finding.node = node;
  node.gpus.forEach((gpu, n) => {
    gpu.node = node;
    gpu.facts = Object.fromEntries(rows[n].split("\t").map((cell, column) => [columns[column], cell]));
    for (const finding of gpu.findings) Object.assign(finding, { node, gpu });
  });
}

const GPUS = DATA.nodes.flatMap((node) => node.gpus);
const FIRST_GPUS = 8;

const isSerious = (finding) => finding.severity !== "info";
const causesOf = (owner) => [...new Set(owner.findings.filter(isSerious).map((finding) => finding.cause))];
const worstFirst = (word) => (a, b) => compareKeys(sortKey(a[word]), sortKey(b[word]), 1);
const findingsOf = (node) => [node, ...node.gpus].flatMap((owner) => owner.findings).sort(worstFirst("severity"));
const viewOf = (gpu) => ({ node: gpu.node.name, gpu: `${gpu.index}` });
const viewOfFinding = ({ node, gpu, cause }) => ({ ...(gpu ? viewOf(gpu) : { node: node.name }), finding: cause });
const utcSpan = (start, end) => (utc(start) === utc(end) ? `at ${utc(start)} UTC` : `from ${utc(start)} to ${utc(end)} UTC`);

const tableLines = ({ columns, rows }) => [columns, ...rows.map((row) => row.split("\t"))].map((cells) => cells.join(" | "));

function caseText(gpu) {
  const number = GPUS.indexOf(gpu);
  const facts = Object.entries({ ...gpu.facts, machine: gpu.node.layout.title, driver: gpu.node.driver, module: gpu.module });
  const findings = [...gpu.findings, ...gpu.node.findings].filter(isSerious).flatMap(({ severity, cause, rule, message, action, start, end }) => [
    `${severity.toUpperCase()} ${cause} (${rule}): ${message}`,
    ...(start === null ? [] : [`  It held ${utcSpan(start, end)}.`]),
    `  ${action}`,
  ]);
  const events = gpu.node.traces.flatMap(({ events, now }) => events.filter((event) => now[event.gpu] === number));
  const rates = DATA.loads.filter((load) => load.gpu.includes(number)).map(({ label, unit, gpu: gpus, value, to_peers }) => {
    const n = gpus.indexOf(number);
    return `${label}: ${value[n]} ${unit}${to_peers[n] === null ? "" : `, ${(100 * to_peers[n]).toFixed(1)}% against its peers`}`;
  });
  const parts = {
    Identity: facts.filter(([name, value]) => !["GPU", "verdict", "speed"].includes(name) && !["", "-", null].includes(value)).map((fact) => fact.join(": ")),
    Findings: findings.length ? findings : ["None."],
    Events: events.map(({ name, count, times, message }) => `${utc(times[0])} UTC, ${name}${count > 1 ? `, ${count} times` : ""}: ${message}`),
    Delivered: GPUS.length > 1 ? rates : gpu.node.delivered.flatMap(tableLines), // a lone GPU is in no distribution
    Runs: DATA.runs,
    "For its history, and a command that reproduces it": /^\w[\w-]*$/.test(gpu.facts.UUID ?? "") ? [`${DATA.report_command} --gpu ${gpu.facts.UUID}`] : [],
  };
  const title = [`${gpu.verdict.toUpperCase()}: ${gpu.node.name} GPU ${gpu.index}`, ...all("nav .warning").map((mark) => mark.textContent)];
  const filled = Object.entries(parts).filter(([, lines]) => lines.length);
  return [title, ...filled.map(([name, lines]) => [name, ...lines.map((line) => `  ${line}`)])].map((lines) => lines.join("\n")).join("\n\n");
}

// A page that is served over plain HTTP has no `navigator.clipboard`. There the older command copies the selection.
async function copyCase(gpu, control) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(caseText(gpu));
  } catch {
    const text = document.body.appendChild(element("pre", "unseen", caseText(gpu)));
    getSelection().selectAllChildren(text);
    copied = document.execCommand("copy");
    text.remove();
  }
  if (!copied) goTo(viewOf(gpu));
  byId("spoken").textContent = control.textContent = copied ? "Copied" : "Copy it by hand";
  setTimeout(() => (control.textContent = "Copy case"), 2000);
}

const copyButton = (gpu) => button("Copy case", `Copy case of ${gpu.node.name} GPU ${gpu.index}`, ({ target }) => copyCase(gpu, target));

function drawCase(gpu) {
  byId("gpu-case").hidden = !gpu;
  if (!gpu) return;
  const title = element("h3", "", `${gpu.node.name} GPU ${gpu.index} `, badge(gpu.verdict), " ", copyButton(gpu));
  byId("gpu-case").replaceChildren(title, element("pre", "", caseText(gpu)));
}

function drawGpuTable() {
  const cells = {
    node: (gpu) => link({ node: gpu.node.name }, gpu.node.name),
    GPU: (gpu) => link(viewOf(gpu), `GPU ${gpu.index}`),
    verdict: (gpu) => gpu.facts.verdict,
    cause: (gpu) => [...causesOf(gpu), ...causesOf(gpu.node).map((cause) => `${cause} (node)`)].join(", "),
    "": copyButton,
    serial: (gpu) => gpu.facts.serial ?? "-",
    speed: (gpu) => gpu.facts.speed ?? "-",
    "max °C": (gpu) => gpu.temp_c?.toFixed(0) ?? "-",
    UUID: (gpu) => gpu.facts.UUID ?? "-",
  };
  const gpus = [...GPUS].sort((a, b) => worstFirst("verdict")(a, b) || (a.speed ?? 1) - (b.speed ?? 1));
  const table = { columns: Object.keys(cells), words: ["node", "GPU", "verdict", "cause", "serial", "UUID"] };
  const rows = gpus.map((gpu) => Object.values(cells).map((cell) => cell(gpu)));
  const firstRows = Math.min(Math.max(gpus.filter((gpu) => gpu.verdict !== "pass").length, FIRST_GPUS), FIRST_ROWS);
  byId("gpu-table").replaceChildren(drawTable({ ...table, rows }, { hint: "Node, serial number, UUID or cause", firstRows }));
  if (gpus.slice(firstRows).some((gpu) => gpu.verdict === "pass")) {
    byId("gpu-table").append(element("p", "note paper-only", "Further GPUs that pass are left out on paper."));
  }
}
