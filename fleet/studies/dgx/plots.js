// The DGX study's figures. Each is a set of lines, over time or over the SM clock.

const LINE_COLOURS = ["#1f6fb4", "#e07b00", "#2c9a48", "#c2187b", "#5a4fcf", "#17b0c4", "#7a3b12", "#6b7a1f"];
const CLOCK_MARKS = { base: ["diamond", 9], best: ["star", 13], "not held": ["x-thin-open", 8], "": ["circle", 3] };

function drawLines(target, { across, up, logarithmic, x, lines }) {
  // Dotted lines take the colours anew, so that sixteen GPUs in two rows can be told apart.
  const seen = { solid: 0, dot: 0 };
  const traces = lines.map((line) => {
    const dash = line.dotted || seen.solid >= LINE_COLOURS.length ? "dot" : "solid";
    const color = LINE_COLOURS[seen[dash]++ % LINE_COLOURS.length];
    const marked = line.marks && {
      mode: "lines+markers", hovertext: line.marks,
      marker: { symbol: line.marks.map((mark) => CLOCK_MARKS[mark][0]), size: line.marks.map((mark) => CLOCK_MARKS[mark][1]), line: { width: 1, color } },
    };
    return { name: literal(line.name), x: line.x ?? x, y: line.y, mode: "lines", line: { color, dash, width: 1.4 }, ...marked };
  });
  // A clock that never moves must not be spread over a fraction of a megahertz.
  const first = lines[0].y.find((value) => value !== null);
  const scale = logarithmic ? { type: "log", dtick: "D2", minorloglabels: "complete" } : { autorangeoptions: { include: [0.99 * first, 1.01 * first] } };
  const above = !x && { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" };
  plot(target, traces, {
    height: above ? 360 + 20 * lines.length : lines.length > 8 ? 430 : 350, showlegend: true, legend: { font: { size: 11 }, ...above }, hoverlabel: { namelength: -1 },
    xaxis: axis(across), yaxis: axis(up, scale),
  });
}

for (const name of ["temperatureByTime", "powerByTime", "clockByTime", "energyByClock", "speedByClock", "efficiencyByClock"]) {
  PLOTS[name] = (target, charts) => drawLines(target, charts[name]);
}
