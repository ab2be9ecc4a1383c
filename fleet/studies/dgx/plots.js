// The DGX study's figures. Each is a set of lines, over time or over the SM clock.

const CLOCK_MARKS = { base: ["diamond", 9], best: ["star", 13], "not held": ["x-thin-open", 8], "": ["circle", 3] };

function drawLines(target, { across, up, logarithmic, x, lines }) {
  // Lines over time differ by their symbols, and the second row of GPUs is dotted. Where the symbols mark clocks, the dashes differ.
  const dashes = Object.keys(DASHES);
  const traces = lines.map((line, n) => {
    const style = lineStyle(n, 1.4);
    const { color } = style.line;
    if (line.marks) style.line.dash = dashes[n % dashes.length];
    else if (line.dotted) style.line.dash = "dot";
    const marked = line.marks && {
      hovertext: line.marks,
      marker: { symbol: line.marks.map((mark) => CLOCK_MARKS[mark][0]), size: line.marks.map((mark) => CLOCK_MARKS[mark][1]), line: { width: 1, color } },
    };
    return { name: literal(line.name), x: line.x ?? x, y: line.y, ...style, ...marked };
  });
  // A clock that never moves must not be spread over a fraction of a megahertz.
  const first = lines[0].y.find((value) => value !== null);
  const scale = logarithmic ? { type: "log", dtick: "D2", minorloglabels: "complete" } : { autorangeoptions: { include: [0.99 * first, 1.01 * first] } };
  plot(target, traces, {
    height: 360, showlegend: true, hoverlabel: { namelength: -1 },
    xaxis: axis(across), yaxis: axis(up, scale),
  });
}

for (const name of ["temperatureByTime", "powerByTime", "clockByTime", "energyByClock", "speedByClock", "efficiencyByClock"]) {
  PLOTS[name] = (target, charts) => drawLines(target, charts[name]);
}
