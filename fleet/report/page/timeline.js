// A node's temperature, power and clock over time, with the phases marked.

const SENSOR_TITLES = { temp_c: "temperature, °C", power_w: "power, W", sm_clock_mhz: "SM clock (NVML), MHz" };
const ALARM_COLOURS = ["#dc3030", "#f57c00", "#d6308f", "#b0622a"];
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const MOST_PHASES = 200;
const LABEL_PX = { letter: 6.5, line: 11 };

// A line breaks where samples are missing for five times their usual distance.
const GAP_FACTOR = 5;

// Returns the readings of one GPU after another, with null for a point without samples. `_pack` in traces.py writes them.
function unpack({ data, resolution }) {
  let steps = 0;
  return data.match(/[g-z0-9+/]*./g).map((digits) => {
    const change = [...digits].reduceRight((sum, digit) => 32 * sum + (DIGITS.indexOf(digit) & 31), 0);
    steps += change & 1 ? -(change >> 1) : change >> 1;
    return steps ? (steps - 1) * resolution : null;
  });
}

function lineOf(trace, readings, toX) {
  const points = [...Array(trace.points).keys()].filter((point) => readings[point] !== null);
  const usual = median(points.slice(1).map((point, n) => point - points[n]));
  const broken = points.flatMap((point, n) => (point - points[n - 1] > GAP_FACTOR * usual ? [null, point] : [point]));
  return {
    x: broken.map((point) => (point === null ? null : toX((point + 0.5) * trace.width))),
    y: broken.map((point) => (point === null ? null : readings[point])),
  };
}

// The rounds of one load, such as "p2p (3/14)", are drawn as one phase.
function phaseSpans(trace) {
  const length = trace.points * trace.width;
  const spans = [];
  for (const { label, start, end } of trace.start === null ? [] : DATA.phases[trace.run]) {
    const from = Math.max(start - trace.start, 0);
    const to = end === null ? length : Math.min(end - trace.start, length);
    const name = label.replace(/ \(\d+\/\d+\)/, "");
    if (to <= from) continue;
    if (spans.at(-1)?.name === name) spans.at(-1).to = to;
    else spans.push({ name, from, to });
  }
  return spans.slice(0, MOST_PHASES);
}

// A label is horizontal if its phase is wide enough, and else vertical. It is left out if it would overlap another.
function phaseLabels(spans, toX, [left, right]) {
  const pixels = Math.max(byId("timeline").clientWidth - 70, 100) / (right - left);
  const inView = spans.map(({ name, from, to }) => ({ name, from: Math.max(toX(from), left), to: Math.min(toX(to), right) }));
  const labels = [];
  const precedence = (a, b) => a.name.endsWith(", again") - b.name.endsWith(", again") || b.to - b.from - (a.to - a.from);
  for (const { name, from, to } of inView.filter((span) => span.to > span.from).sort(precedence)) {
    const x = (from + to) / 2;
    const flat = (to - from) * pixels > name.length * LABEL_PX.letter;
    if (labels.some((label) => Math.abs(label.x - x) * pixels < LABEL_PX.line)) continue;
    labels.push({
      text: literal(flat ? name : shortened(name.replace(/.*, (again)$/, "$1"), 20)), x, yref: "paper", y: 1, yanchor: "bottom",
      showarrow: false, textangle: flat ? 0 : -90, font: { size: flat ? 11 : 10 },
    });
  }
  return labels;
}

// Returns a line for each sensor and GPU, and the axes. `share` is the part of the height that they fill.
function sensorLines(trace, toX, chosen, share) {
  const sensors = Object.keys(trace.sensors);
  const axes = {};
  const lines = sensors.flatMap((sensor, row) => {
    const suffix = row ? row + 1 : "";
    const domain = [row + 0.93, row].map((edge) => share * (1 - edge / sensors.length));
    axes[`yaxis${suffix}`] = axis(SENSOR_TITLES[sensor], { domain, hoverformat: ".0f", tickformat: "d" });
    const readings = unpack(trace.sensors[sensor]);
    let alarms = 0;
    return trace.gpus.map((index, position) => {
      const gpu = GPUS[trace.now[index]];
      const flagged = gpu?.verdict === "fail" || gpu?.verdict === "warn";
      const color = flagged ? ALARM_COLOURS[alarms++ % ALARM_COLOURS.length] : undefined;
      return {
        ...lineOf(trace, readings.slice(position * trace.points), toX),
        ...lineStyle(position, flagged || (chosen && gpu === chosen) ? 2.2 : 1.2, color),
        name: flagged ? `GPU ${index} ${gpu.verdict.toUpperCase()}` : `GPU ${index}`,
        yaxis: `y${suffix}`, legendgroup: String(index), showlegend: row === 0,
        opacity: chosen && gpu !== chosen ? 0.4 : 1,
      };
    });
  });
  return { lines, axes };
}

// These do by key or by touch what dragging does with a mouse.
function zoomButtons(graph, whole) {
  const change = (name, hint, factor, shift) =>
    button(name, hint, () => {
      const [left, right] = graph.layout.xaxis.range;
      const width = Math.min(factor * (right - left), whole[1] - whole[0]);
      const from = Math.min(Math.max((left + right - width) / 2 + shift * width, whole[0]), whole[1] - width);
      Plotly.relayout(graph, { "xaxis.range": [from, from + width] });
    });
  return [change("+", "Zoom in", 0.5, 0), change("−", "Zoom out", 2, 0), change("←", "Earlier", 1, -0.5), change("→", "Later", 1, 0.5)];
}

// Draws the node's trace at `position`. The GPU and the finding that the reader follows may be undefined.
function drawTimeline(node, position, gpu, finding) {
  const [graph, trace] = [byId("timeline"), node.traces[position]];
  byId("timeline-note").textContent = "No telemetry was recorded for this node.";
  if (!trace) return unplot(graph);
  graph.hidden = false;
  const length = trace.points * trace.width;
  const [unit, seconds] = trace.start === null ? ["sample", 1] : length > 14400 ? ["hours", 3600] : length > 600 ? ["minutes", 60] : ["seconds", 1];
  const toX = (at) => at / seconds;
  const marks = marksOf(node, position, finding, toX);
  const times = marks.flatMap((mark) => mark.x.filter((x) => x !== null));
  const whole = [Math.min(0, ...times), Math.max(toX(length), ...times)];
  const sensors = Object.keys(trace.sensors).length;
  const [sensorsPx, marksPx] = [(graph.clientWidth > 700 ? 170 : 125) * sensors, MARK_PX * marks.length];
  const share = sensorsPx / (sensorsPx + marksPx);
  const { lines, axes } = sensorLines(trace, toX, gpu, share);
  const strip = markStrip(marks, share);
  const spans = phaseSpans(trace);
  const labels = (range) => [...phaseLabels(spans, toX, range), ...markLabels(marks, range)];
  const top = Math.max(24, ...labels(whole).filter((label) => label.textangle).map((label) => 12 + 6 * label.text.length));
  const since = trace.start === null ? "" : ` since ${utc(trace.start)} UTC`;
  const phases = spans.map(({ from, to }, n) => band(toX(from), toX(to), n % 2 ? "rgba(90,140,200,0.1)" : "rgba(90,140,200,0.03)"));
  const layout = {
    height: sensorsPx + marksPx + top + 64,
    margin: { l: 50, r: 10, t: top, b: 64 },
    showlegend: true,
    hovermode: "x unified",
    xaxis: axis(unit + since, { anchor: `y${sensors > 1 ? sensors : ""}`, range: [...whole], showgrid: false, hoverformat: ".1f" }),
    ...axes,
    ...strip.axes,
    shapes: [...phases, ...strip.shapes],
    annotations: labels(whole),
  };
  const rows = () => chartRows({ layout, data: [...lines, ...strip.traces.map(({ name, x }) => ({ name, x, y: [] }))] });
  plot(graph, [...lines, ...strip.traces], layout, rows);
  graph.on("plotly_relayout", (change) => "annotations" in change || Plotly.relayout(graph, { annotations: marked(labels(graph.layout.xaxis.range)) }));
  graph.querySelector(".save").prepend(...zoomButtons(graph, whole));
  const stretch = trace.start === null ? "its samples" : `${Number(trace.width.toPrecision(2))} s`;
  const point = `A point is the highest temperature, or the mean power or clock, of ${stretch}.`;
  byId("timeline-note").textContent = `${finding ? whenItHeld(finding, marks) : ""} ${point} Choose GPUs in the legend to see them alone.`;
}
