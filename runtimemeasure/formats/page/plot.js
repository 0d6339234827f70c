// What all charts share: colours, time units, and the calls to Plotly.

// Mid-tones, which show on a light page and on a dark one.
const SERIES_COLOURS = ["#3f74c6", "#d0642a", "#2e8b57", "#c44b5b", "#8a6bc5", "#1f97a8", "#a88a12", "#c264a8"];
const BACKEND_COLOURS = { host: SERIES_COLOURS[0], opencl: SERIES_COLOURS[1], cuda: SERIES_COLOURS[2] };
const GREY = "#8b95a3";
const TIME_UNITS = [
  { ms: 1e3, name: "s" },
  { ms: 1, name: "ms" },
  { ms: 1e-3, name: "us" },
  { ms: 1e-6, name: "ns" },
];
const LEGEND_ROW_PX = 20;

const colourOf = (backend) => BACKEND_COLOURS[backend] ?? GREY;
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads tags and entities in any label.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axisTitle = (text) => ({ text: asText(text), font: { size: 12 }, standoff: 8 });
// Left to itself, an axis that counts to 2 has a tick at 0.5.
const countAxis = (span) => ({ tickformat: ",d", dtick: span < 8 ? 1 : undefined });

// Without its middle, since long names tend to share their start.
function shortened(name, most) {
  const letters = [...name];
  const half = Math.floor(most / 2);
  return letters.length > most ? [...letters.slice(0, half), "\u2026", ...letters.slice(-half)].join("") : name;
}

function unitFor(ms) {
  return TIME_UNITS.find((unit) => ms >= unit.ms * 0.9995) ?? TIME_UNITS.at(-1);
}

function duration(ms, digits = 3) {
  const unit = unitFor(ms);
  return `${Number((ms / unit.ms).toPrecision(digits))} ${unit.name}`;
}

// A linear axis in the unit that suits its largest time, and the function that converts times to that unit.
function timeScale(largestMs) {
  const unit = unitFor(largestMs);
  return {
    axis: { ticksuffix: ` ${unit.name}`, exponentformat: "none", hoverformat: ",.3r" },
    scaled: (times) => times.map((ms) => ms / unit.ms),
  };
}

// Plotly takes a legend's room from the plot, and lays it out in columns as wide as the longest name.
function legendHeight(traces, width) {
  const lengths = traces.filter((trace) => trace.showlegend).map((trace) => trace.name.length);
  const columns = Math.max(1, Math.floor((width - 80) / (45 + 7 * Math.max(0, ...lengths))));
  return LEGEND_ROW_PX * Math.ceil(lengths.length / columns);
}

function draw(element, traces, { xaxis, yaxis, height = 240, ...layout }) {
  const width = element.clientWidth;
  const axis = { gridcolor: themed("grid"), zeroline: false, automargin: true, ticklabelstandoff: 4, fixedrange: true };
  const common = {
    width,
    height: height + legendHeight(traces, width),
    margin: { l: 4, r: 24, t: 8, b: 4 },
    font: { family: "system-ui, sans-serif", size: 12, color: themed("ink") },
    paper_bgcolor: themed("card"),
    plot_bgcolor: themed("card"),
    hoverlabel: { bgcolor: themed("card"), bordercolor: GREY, font: { color: themed("ink") }, namelength: -1 },
    showlegend: traces.some((trace) => trace.showlegend),
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom", maxheight: 1 },
    xaxis: { ...axis, tickangle: 0, nticks: Math.min(10, Math.floor(width / 70)), ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  Plotly.newPlot(element, traces, { ...common, ...layout }, { displayModeBar: false, showTips: false });
}

// Plotly cancels any touch that it sees, and the page's scrolling with it. A tap still reaches it, as a click.
document.addEventListener("touchstart", (event) => event.target.closest(".chart") && event.stopPropagation(), {
  capture: true,
  passive: true,
});
