// Draw what there is data for, drop the sections that stay empty, and show what the address asks for.

// Beyond this, the charts would take minutes to print. Every finding is printed whatever the number of nodes.
const MOST_PRINTED_NODES = 100;

for (const holder of all(".scroll:has(> table)")) equipTable(holder);

const VIEWS_BY_NAME = new Map([
  ...DATA.nodes.map(({ name }) => [name, { node: name }]),
  ...GPUS.map((gpu) => [`${gpu.node.name} GPU ${gpu.index}`, viewOf(gpu)]),
]);
for (const cell of all("td.words, td.prose")) {
  const name = cell.textContent;
  if (VIEWS_BY_NAME.has(name)) cell.replaceChildren(link(VIEWS_BY_NAME.get(name), name));
}

if (GPUS.length) drawGpuTable();
else byId("gpus").remove();
if (DATA.nodes.length > 1) {
  drawFleetMap();
  whenUnfolded(byId("ranking"), drawRanking);
}
if (DATA.nodes.length) {
  fillSelect(byId("node-choice"), DATA.nodes.map((node) => `${node.name} (${node.verdict})`), (n) => goTo({ node: DATA.nodes[n].name }));
} else byId("node").remove();

const figures = Object.keys(FIGURES).filter((figure) => loadsWith(figure).length);
if (figures.length) {
  fillSelect(byId("figure-choice"), figures.map((figure) => FIGURES[figure]), (n) => drawDistributions(figures[n]));
  whenUnfolded(byId("distributions"), () => drawDistributions(figures[0]));
} else byId("distributions").parentElement.remove();

for (const target of all("[data-draw]")) {
  whenUnfolded(target, () => PLOTS[target.dataset.draw](target, JSON.parse(target.closest("[data-figures]").dataset.figures)));
}

for (const section of all("section")) {
  if (!section.querySelector(".card")) section.remove();
  else byId("links").append(Object.assign(element("a", "", section.querySelector("h2").firstChild.textContent), { href: `#${section.id}` }));
}

// A node is printed once for each run that shows one of its findings.
const printed = DATA.nodes.flatMap((node) =>
  ascending(findingsOf(node).filter(isSerious).map((finding) => finding.trace ?? 0)).map((n) => ({
    node: node.name,
    run: `${node.traces[n]?.run + 1}`,
  })),
);
if (printed.length > MOST_PRINTED_NODES) {
  byId("nodes").append(element("p", "card paper-only", `Only the ${MOST_PRINTED_NODES} worst nodes are drawn here. “What to do” has the findings of all.`));
}
preparePrinting(printed.slice(0, MOST_PRINTED_NODES), showView, followAddress(showView, DATA.nodes[0] && { node: DATA.nodes[0].name }));
