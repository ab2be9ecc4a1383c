// Saves any chart as SVG or PNG, and its data as CSV.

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

// The picture has a title, white paper and Plotly's own legend, with room for all of its entries.
async function chartPicture(graph, format) {
  const { margin, height } = graph.layout;
  const entries = all(".key button", graph).length;
  const title = { text: literal(chartTitle(graph)), font: { size: 13 }, x: 0, y: 1, yanchor: "top", pad: { t: 10, l: 8 } };
  const legend = { x: 1.02 + (graph.layout.yaxis2?.side ? 0.08 : 0), tracegroupgap: 0 };
  const layout = { ...graph.layout, title, legend, showlegend: entries > 0, margin: { ...margin, t: margin.t + 28 } };
  const size = { width: Math.max(graph.clientWidth, 720) + (entries ? 180 : 0), height: Math.max(height + 28, 140 + 20 * entries) };
  const picture = await Plotly.toImage({ data: graph.data, layout }, { format, imageDataOnly: true, ...size });
  return format === "svg" ? picture : Uint8Array.from(atob(picture), (byte) => byte.charCodeAt(0));
}

function download(graph, extension, type, content) {
  const words = `${DATA.simulated ? "simulated " : ""}${chartTitle(graph)} ${graph.layout.yaxis?.title?.text ?? ""}`;
  const file = element("a", "");
  file.download = `${words.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 100) ?? "chart"}.${extension}`;
  file.href = URL.createObjectURL(new Blob([content], { type }));
  file.click();
  setTimeout(() => URL.revokeObjectURL(file.href), 60_000);
}

// `rows` returns the CSV's header and rows. A chart gives its own if its coordinates are not its data.
function saveButtons(graph, rows = () => chartRows(graph)) {
  const picture = (name, format, type) =>
    button(name, `Save this chart as ${name}`, async () => download(graph, format, type, await chartPicture(graph, format)));
  return element(
    "div",
    "save",
    picture("SVG", "svg", "image/svg+xml"),
    picture("PNG", "png", "image/png"),
    button("CSV", "Save this chart's data as CSV", () => download(graph, "csv", "text/csv", chartCsv(rows()))),
  );
}
