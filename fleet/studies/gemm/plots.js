// A GEMM sweep's plots: each axis's effect, rate against clock, and the temperature over time.

PLOTS.gemmEffects = (target, effects) => {
  const change = (pick) => effects.map((effect) => 100 * pick(effect));
  const names = effects.map(({ axis, level, against }) => `${axis.replace("_", " ")}: ${level} against ${against}`);
  const bars = {
    type: "bar", orientation: "h", x: change((effect) => effect.ratio - 1), y: names.map(literal),
    marker: { color: TONES.pass }, hovertemplate: "%{y}: %{x:+.1f}%<extra></extra>",
    error_x: {
      array: change((effect) => effect.most - effect.ratio), arrayminus: change((effect) => effect.ratio - effect.least),
      thickness: 1, width: 0, color: TONES.faint,
    },
  };
  plot(target, [bars], {
    height: 110 + 29 * effects.length, // as high as the table beside it
    xaxis: axis("change of the rate, %", { zeroline: true }),
    yaxis: axis("", { type: "category", autorange: "reversed", tickvals: [...names.keys()], ticktext: names.map((name) => tickLabel(name, target)) }),
  });
};

PLOTS.gemmClock = (target, clocked) => {
  const traces = [...new Set(clocked.map((entry) => entry.params.dtype))].sort().map((dtype, n) => {
    const own = clocked.filter((entry) => entry.params.dtype === dtype);
    return {
      mode: "markers", name: literal(String(dtype)), marker: { size: 8, symbol: lineStyle(n).marker.symbol, color: LINE_COLOURS[(2 * n) % 8] },
      x: own.map((entry) => entry.clock_mhz), y: own.map((entry) => entry.rate),
      text: own.map((entry) => literal(entry.label)), hovertemplate: "%{text}<br>%{y:.1f} TFLOP/s at %{x:.0f} MHz<extra></extra>",
    };
  });
  plot(target, traces, {
    height: 340, showlegend: true,
    xaxis: axis("the device's clock, MHz"), yaxis: axis("TFLOP/s", { rangemode: "tozero" }),
  });
};

PLOTS.gemmHeat = (target, { steps, trajectories }) => {
  const starts = trajectories.map((heat) => heat.start_c).filter((temp) => temp !== null);
  const points = [...(starts.length ? [{ seconds: 0, temp_c: median(starts) }] : []), ...steps];
  const visits = steps.filter((step) => step.reference_rate !== null);
  const rates = visits.map((step) => step.reference_rate);
  const traces = [
    { mode: "lines", name: "temperature", x: points.map((p) => p.seconds), y: points.map((p) => p.temp_c), line: { color: TONES.warn } },
    { mode: "markers", name: "the reference's rate", x: visits.map((p) => p.seconds), y: rates, yaxis: "y2", marker: { color: TONES.pass, size: 8 } },
  ];
  const range = [0.95 * Math.min(...rates), 1.05 * Math.max(...rates)];
  plot(target, visits.length ? traces : traces.slice(0, 1), {
    height: 340, showlegend: true,
    xaxis: axis("seconds into the sweep"), yaxis: axis("°C"),
    yaxis2: axis("TFLOP/s", { overlaying: "y", side: "right", showgrid: false, tickmode: "auto", range }),
  });
};
