const BACKEND_COLOURS = { host: "#3569b8", opencl: "#d0642a", cuda: "#2e8b57" };
const RANK_COLOURS = ["#3569b8", "#d0642a", "#2e8b57", "#b8404f", "#7a5bb5", "#1f97a8", "#a88a12", "#64707f"];
const INK = "#1d2733";
const GREY = "#8b95a3";
const GRID = "#eef0f4";
const LEVELS_SHOWN = 7;
// Times are drawn in seconds, so that the axis picks its own prefix.
const TIME_AXIS = { tickformat: ".4~s", hoverformat: ".3~s", ticksuffix: "s", minorloglabels: "complete" };

const colourOf = (backend) => BACKEND_COLOURS[backend] ?? GREY;
const seconds = (values) => values.map((ms) => ms / 1000);
// Plotly reads tags and entities in any label.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (name, most) => ([...name].length > most ? [...name].slice(0, most).join("") + "\u2026" : name);

function lightened(colour, amount) {
  const channels = colour.match(/\w\w/g).map((hex) => parseInt(hex, 16));
  return `rgb(${channels.map((channel) => Math.round(channel + (255 - channel) * amount))})`;
}

function draw(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: GRID, zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const common = {
    height: 250,
    margin: { l: 4, r: 4, t: 4, b: 4 },
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  Plotly.newPlot(id, traces, { ...common, ...layout }, { responsive: true, displayModeBar: false });
}

function drawTree({ backend, boxes }, index) {
  const remainders = boxes.map((box) => box.width);
  for (const box of boxes.slice(1)) remainders[box.parent] -= box.width;
  const levels = Math.min(LEVELS_SHOWN, 1 + Math.max(...boxes.map((box) => box.depth)));
  const shade = (box) => lightened(colourOf(backend), box.depth ? 0.5 + 0.14 * ((box.depth - 1) % 3) : 0);
  const trace = {
    type: "icicle",
    ids: boxes.map((_, id) => `box${id}`),
    parents: boxes.map((box) => (box.depth ? `box${box.parent}` : "")),
    values: remainders.map((ms) => Math.max(ms, 0)),
    labels: boxes.map((box) => asText(shortened(box.name, 60))),
    text: boxes.map((box) => box.detail),
    hovertext: boxes.map((box) => `${asText(shortened(box.name, 120))}<br>${box.detail}`),
    hoverinfo: "text",
    textposition: "middle center",
    textfont: { color: boxes.map((box) => (box.depth ? INK : "white")) },
    marker: { colors: boxes.map((box) => (box.detail ? shade(box) : GRID)), line: { color: "white", width: 2 } },
    leaf: { opacity: 1 },
    tiling: { orientation: "v" },
    pathbar: { visible: false },
    maxdepth: LEVELS_SHOWN,
  };
  draw(`tree-${index}`, [trace], { height: 8 + 44 * levels, uniformtext: { minsize: 11, mode: "hide" } });
}

function drawDistribution(name, backend, { from_ms, ratio, counts, zeros }) {
  document.getElementById("chosen").textContent = `Distribution of ${name}`;
  document.getElementById("zeros").textContent = zeros ? `Runs of 0 ns, not drawn: ${zeros}.` : "";
  const edges = seconds([...counts, 0].map((_, bar) => from_ms * ratio ** bar));
  const trace = {
    type: "bar",
    x: edges.slice(0, -1),
    y: counts,
    offset: 0,
    width: counts.map((_, bar) => edges[bar + 1] - edges[bar]),
    marker: { color: colourOf(backend), line: { color: "white", width: 1 } },
    hovertemplate: "%{y:,} from %{x}<extra></extra>",
  };
  const xaxis = { ...TIME_AXIS, type: ratio ** counts.length > 10 ? "log" : "linear", nticks: 8, showgrid: false };
  draw("distribution", [trace], { xaxis, yaxis: { title: { text: "runs", font: { size: 12 }, standoff: 8 } } });
}

function drawFamilies(bars) {
  const rows = bars.map((_, row) => row);
  const trace = {
    type: "bar",
    orientation: "h",
    x: bars.map((bar) => bar.share),
    y: rows,
    marker: { color: bars.map((bar) => colourOf(bar.backend)) },
    hovertemplate: "%{x:.1%}<extra></extra>",
  };
  const ticktext = bars.map((bar) => asText(`${shortened(bar.name, 24)} (${bar.backend})`));
  draw("families", [trace], {
    height: 64 + 24 * bars.length,
    margin: { l: 4, r: 16, t: 16, b: 4 },
    xaxis: { tickformat: ".0%", title: { text: "share of the backend's time", font: { size: 12 } } },
    yaxis: { tickvals: rows, ticktext, autorange: "reversed", showgrid: false },
  });
}

function drawSteps(lines) {
  const ranks = [...new Set(lines.map((line) => line.rank))];
  const traces = lines.flatMap(({ backend, rank, block, step, mean_ms, min_ms, max_ms }) => {
    const merged = rank !== null;
    const color = merged ? RANK_COLOURS[ranks.indexOf(rank)] : colourOf(backend);
    const name = asText(merged ? `rank ${rank}, ${backend}` : `${backend} time`);
    const mean = {
      name,
      legendgroup: name,
      x: step,
      y: seconds(mean_ms),
      mode: step.length < 30 ? "lines+markers" : "lines",
      line: { color, width: 1.5, dash: merged && backend !== "host" ? "dot" : "solid" },
    };
    const band = {
      legendgroup: name,
      x: [...step, ...[...step].reverse()],
      y: seconds([...max_ms, ...[...min_ms].reverse()]),
      mode: "lines",
      line: { color: color + "55", width: 0.5 },
      fill: "toself",
      fillcolor: color + "30",
      hoverinfo: "skip",
      showlegend: false,
    };
    return block > 1 ? [band, mean] : [mean];
  });
  draw("steps", traces, {
    showlegend: true,
    xaxis: { title: { text: "step", font: { size: 12 } }, showgrid: false },
    yaxis: { ...TIME_AXIS, rangemode: "tozero" },
  });
}

REPORT.trees.forEach(drawTree);
if (REPORT.families.length) drawFamilies(REPORT.families);
if (REPORT.steps.lines.length) drawSteps(REPORT.steps.lines);
