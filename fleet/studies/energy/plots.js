// Energy, time and efficiency against the setting, with a line for each GPU.

const SETTING_MARKS = { best: ["star", 11], "not held": ["x-open", 9], "": ["circle", 4] };

const sweepLines = (lines, figure, name, tone, suffix) =>
  lines.map(({ name: gpu, points }, n) => ({
    name, legendgroup: name, showlegend: n === 0, mode: "lines+markers",
    x: points.map((point) => point.x), y: points.map((point) => point[figure]),
    line: { color: tone, width: 1, dash: figure === "time" ? "dot" : "solid" },
    marker: {
      symbol: points.map(({ mark }) => SETTING_MARKS[mark][0]), size: points.map(({ mark }) => SETTING_MARKS[mark][1]),
      line: { width: 1, color: tone },
    },
    hovertext: points.map((point) => literal(`${gpu} at ${point.setting}: ${name} ${point[figure]}${suffix}`)),
    hoverinfo: "text",
  }));

PLOTS.energyAndTime = (target, { axis: across, lines }) =>
  plot(target, [...sweepLines(lines, "energy", "energy", TONES.info, "%"), ...sweepLines(lines, "time", "time", TONES.warn, "%")], {
    height: 320, xaxis: axis(across), yaxis: axis("for the same work, % of the baseline"),
    showlegend: true,
  });

PLOTS.efficiency = (target, { axis: across, unit, lines }) =>
  plot(target, sweepLines(lines, "per_watt", "efficiency", TONES.info, ` ${unit}`), { height: 320, xaxis: axis(across), yaxis: axis(unit) });
