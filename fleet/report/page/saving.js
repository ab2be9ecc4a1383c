// Saves any chart as SVG, and its data as CSV.

const unescaped = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
const shown = (value) => (typeof value === "string" ? unescaped(value) : value);

function chartTitle(graph) {
  const heading = graph.closest("div:has(> h3)")?.querySelector(":scope > h3");
  const words = (part) => (part.hidden ? "" : (part.selectedOptions?.[0] ?? part).textContent);
  return [...(heading?.childNodes ?? [])].map(words).join("").trim() || "chart";
}

// Returns a header and a row for each point. Each y axis has a column of its own.
function chartRows({ data, layout }) {
  const title = (key) => unescaped(layout[key]?.title?.text || key[0]);
  if (data[0]?.type === "heatmap") {
    const { x, y, z, hovertext, colorbar } = data[0];
    const cells = y.flatMap((row, i) => x.map((column, j) => [column, row, z[i][j], shown(hovertext[i][j])]));
    return [[title("xaxis"), title("yaxis"), unescaped(colorbar.title.text), "label"], ...cells.filter((cell) => cell[3])];
  }
  const axisOf = (trace) => `yaxis${trace.yaxis?.slice(1) ?? ""}`;
  const axes = [...new Set(data.map(axisOf))];
  const rows = data.flatMap((trace) =>
    trace.x.map((x, n) => {
      const values = axes.map((key) => (key === axisOf(trace) ? trace.y[n] : null));
      return [trace.name, x, ...values, (trace.hovertext ?? trace.text)?.[n]].map(shown);
    }),
  );
  return [["series", title("xaxis"), ...axes.map(title), "label"], ...rows.filter((row) => row[1] !== null)];
}

// A spreadsheet would run a text that begins like a formula, so it gets an apostrophe. A semicolon may start a cell too.
function csvCell(value) {
  if (typeof value === "number") return String(Number(value.toPrecision(12)));
  const text = String(value ?? "").replace(/(?<=^|;)(?=[\s"]*[=+\-@])/g, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function chartCsv([header, ...rows]) {
  const filled = [...header.keys()].filter((n) => !rows.length || rows.some((row) => (row[n] ?? "") !== ""));
  const line = (cells, source) => [...filled.map((n) => csvCell(cells[n])), ...(DATA.simulated ? [source] : [])].join(",");
  // The byte order mark makes Excel read "°C" rightly.
  return `\ufeff${[line(header, "source"), ...rows.map((row) => line(row, "SIMULATED"))].join("\r\n")}\r\n`;
}

async function chartSvg(graph) {
  const { margin } = graph.layout;
  const title = { text: literal(chartTitle(graph)), font: { size: 13 }, x: 0, y: 1, yanchor: "top", pad: { t: 10, l: 8 } };
  const room = graph.layout.legend?.orientation === "h" ? 64 : 28; // such a legend stands under the title
  const layout = { ...graph.layout, title, margin: { ...margin, t: margin.t + room } };
  const size = { width: Math.max(graph.clientWidth, 720), height: graph.clientHeight + room };
  return Plotly.toImage({ data: graph.data, layout }, { format: "svg", imageDataOnly: true, ...size });
}

function download(graph, extension, type, content) {
  const words = `${DATA.simulated ? "simulated " : ""}${chartTitle(graph)} ${graph.layout.yaxis?.title?.text ?? ""}`;
  const link = element("a", "");
  link.download = `${words.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 100) ?? "chart"}.${extension}`;
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// `rows` returns the CSV's header and rows. A chart gives its own if its coordinates are not its data.
function addSaveButtons(graph, rows = () => chartRows(graph)) {
  const button = (name, hint, save) => Object.assign(element("button", "", name), { title: hint, onclick: save });
  graph.querySelector(":scope > .save")?.remove();
  graph.append(
    element(
      "div",
      "save",
      button("SVG", "Save this chart as SVG", async () => download(graph, "svg", "image/svg+xml", await chartSvg(graph))),
      button("CSV", "Save this chart's data as CSV", () => download(graph, "csv", "text/csv", chartCsv(rows()))),
    ),
  );
}
