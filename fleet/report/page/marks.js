// The strip above a node's telemetry. It has a row for each cause that was found, and for each kind of event.

const MARK_PX = 30;
const MARK_AXIS = 9; // above those of the sensors

const band = (x0, x1, fillcolor, line = { width: 0 }) => ({ type: "rect", layer: "below", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, line });

function markName(name, indices) {
  const known = ascending(indices.filter((index) => index !== null));
  if (!known.length) return name;
  return `${name}: ${known.length > 4 ? `${known.length} GPUs` : `GPU ${known.join(", ")}`}`;
}

// Returns the rows of the node's trace at `position`. In `x`, a null divides one stretch from the next.
function marksOf(node, position, followed, toX) {
  const trace = node.traces[position];
  const length = trace.points * trace.width;
  const indexThen = (gpu) => trace.gpus.find((index) => gpu && GPUS[trace.now[index]] === gpu) ?? null;

  // The telemetry ends when a GPU or node is lost, so what follows soon after still belongs on the plot.
  const reach = Math.max(length / 2, 120);
  function stretchOf({ start, end }) {
    if (start === null) return [0, length];
    if (trace.start === null || end < trace.start - reach || start > trace.start + length + reach) return [];
    return [Math.max(start - trace.start, Math.min(0, end - trace.start)), Math.min(end - trace.start, Math.max(length, start - trace.start))];
  }

  const rows = new Map();
  function add(name, index, times, style) {
    if (!times.length) return;
    if (!rows.has(name)) rows.set(name, { indices: [], x: [], ...style });
    rows.get(name).indices.push(index);
    rows.get(name).x.push(...times.map(toX), null);
  }

  for (const finding of findingsOf(node).filter((one) => one.trace === position && (one === followed || isSerious(one)))) {
    const { severity, cause, start, gpu } = finding;
    const name = `${finding === followed ? "▶ " : ""}${severity.toUpperCase()} ${cause}${start === null ? " (whole run)" : ""}`;
    add(name, indexThen(gpu), stretchOf(finding), { color: TONES[severity], followed: finding === followed });
  }
  for (const { name, gpu, times } of trace.events) {
    add(name, gpu, times.flatMap((time) => stretchOf({ start: time, end: time }).slice(0, 1)), { color: TONES.fail, event: true });
  }
  return [...rows].map(([name, row]) => ({ ...row, name: markName(name, row.indices) }));
}

// The finding that the reader follows is shaded across the sensors, and each kind of event has a line where it first came.
function markStrip(marks, share) {
  const traces = marks.map(({ name, x, color, event }, row) => ({
    name: literal(name), x, y: x.map(() => row), yaxis: `y${MARK_AXIS}`, showlegend: false, hoverinfo: "skip",
    mode: event ? "markers" : "lines+markers", line: { color, width: 5 },
    marker: event ? { color, symbol: "triangle-down", size: 10 } : { symbol: "line-ns", size: 10, line: { color, width: 3 } },
  }));
  const shapes = marks.flatMap(({ x, color, event, followed }) => {
    if (followed) return [band(x[0], x[1], `${color}22`, { color, width: 1.5, dash: "dash" })];
    const first = Math.min(...x.filter((one) => one !== null));
    return event ? [{ type: "line", yref: "paper", x0: first, x1: first, y0: 0, y1: share, line: { color, width: 1, dash: "dot" } }] : [];
  });
  const strip = { domain: [share, 1], range: [marks.length - 0.65, -0.75], visible: false, fixedrange: true };
  return { traces, shapes, axes: marks.length ? { [`yaxis${MARK_AXIS}`]: strip } : {} };
}

// A row's name stands over its first mark, and moves left as far as it must to stay within the plot.
function markLabels(marks, [left, right]) {
  const perPixel = (right - left) / Math.max(byId("timeline").clientWidth - 70, 100);
  return marks.map(({ name, x, followed }, row) => ({
    text: literal(name), x: Math.max(left, Math.min(x[0], right - name.length * LABEL_PX.letter * perPixel)), y: row, yref: `y${MARK_AXIS}`,
    xanchor: "left", yanchor: "bottom", yshift: 3, showarrow: false, font: { size: 11, weight: followed ? 700 : 400 },
  }));
}

function whenItHeld({ start, end }, marks) {
  const shaded = marks.some((mark) => mark.followed);
  if (start === null) return shaded ? "This finding has no time of its own, so the whole run is shaded." : "This finding is from another run.";
  return `This finding held ${utcSpan(start, end)}, ${shaded ? "which is shaded" : "outside this plot"}.`;
}
