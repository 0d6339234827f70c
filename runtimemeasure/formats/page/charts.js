// The charts that describe a whole report.

const LEVELS_SHOWN = 7;

// `colour`, moved by `amount` towards the background.
function faded(colour, amount) {
  const [from, to] = [colour, themed("card")].map((hex) => hex.match(/\w\w/g).map((pair) => parseInt(pair, 16)));
  return `rgb(${from.map((channel, index) => Math.round(channel + (to[index] - channel) * amount))})`;
}

function drawTree(element, { backend, boxes }) {
  const remainders = boxes.map((box) => box.width);
  for (const box of boxes.slice(1)) remainders[box.parent] -= box.width;
  const levels = Math.min(LEVELS_SHOWN, 1 + Math.max(...boxes.map((box) => box.depth)));
  const shade = (box) => faded(colourOf(backend), box.depth ? 0.5 + 0.14 * ((box.depth - 1) % 3) : 0);
  const details = (box) => [asText(shortened(box.name, 120)), box.time, box.share].filter(Boolean);
  const trace = {
    type: "icicle",
    ids: boxes.map((_, id) => `box${id}`),
    parents: boxes.map((box) => (box.depth ? `box${box.parent}` : "")),
    values: remainders.map((ms) => Math.max(ms, 0)),
    labels: boxes.map((box) => asText(shortened(box.name, 60))),
    text: boxes.map((box) => box.time),
    hovertext: boxes.map((box) => details(box).join("<br>")),
    hoverinfo: "text",
    textposition: "middle center",
    textfont: { color: boxes.map((box) => (box.depth ? themed("ink") : "white")) },
    marker: {
      colors: boxes.map((box) => (box.time ? shade(box) : themed("grid"))),
      line: { color: themed("card"), width: 2 },
      pattern: { shape: boxes.map((box) => (box.widened ? "/" : "")), fillmode: "overlay", fgopacity: 0.2 },
    },
    leaf: { opacity: 1 },
    tiling: { orientation: "v" },
    pathbar: { visible: false },
    maxdepth: LEVELS_SHOWN,
  };
  draw(element, [trace], {
    height: 8 + 44 * levels,
    margin: { l: 0, r: 0, t: 4, b: 4 },
    uniformtext: { minsize: 11, mode: "hide" },
  });
}

// The layout of horizontal bars, one for each label from the top down.
function barRows(labels) {
  return {
    height: 64 + (labels.length > 12 ? 18 : 26) * labels.length,
    yaxis: { tickvals: [...labels.keys()], ticktext: labels.map(asText), autorange: "reversed", showgrid: false },
  };
}

function drawFamilies(element, bars) {
  const trace = {
    type: "bar",
    orientation: "h",
    x: bars.map((bar) => bar.share),
    y: [...bars.keys()],
    marker: { color: bars.map((bar) => colourOf(bar.backend)) },
    hovertemplate: "%{x:.1%}<extra></extra>",
  };
  const letters = element.clientWidth < 450 ? 16 : 40;
  draw(element, [trace], {
    ...barRows(bars.map((bar) => `${shortened(bar.name, letters)} (${bar.backend})`)),
    xaxis: { tickformat: "~%", nticks: 5, title: axisTitle("share of the wall time") },
  });
}

function drawRanks(element, { backend, ranks, parts }) {
  const totals = ranks.map((_, row) => parts.reduce((sum, part) => sum + part.ms[row], 0));
  const { axis, scaled } = timeScale(Math.max(...totals));
  const traces = parts.map(({ name, ms }, index) => {
    const label = asText(shortened(name ?? "all others", 28));
    return {
      type: "bar",
      orientation: "h",
      name: label,
      showlegend: true,
      x: scaled(ms),
      y: [...ranks.keys()],
      marker: { color: name === null ? GREY : SERIES_COLOURS[index] },
      hovertext: ms.map((time, row) => `${label}<br>${duration(time)} on ${ranks[row]}`),
      hoverinfo: "text",
    };
  });
  draw(element, traces, {
    ...barRows(ranks),
    barmode: "stack",
    xaxis: { ...axis, title: axisTitle(`${backend} time`) },
  });
}

function drawSteps(element, { lines, breakdowns }) {
  const ranks = [...new Set(lines.map((line) => line.rank))];
  const { axis, scaled } = timeScale(Math.max(...lines.flatMap((line) => line.max_ms)));
  const traces = lines.flatMap(({ backend, rank, process, block, step, slowest, mean_ms, min_ms, max_ms }) => {
    const color = rank ? SERIES_COLOURS[ranks.indexOf(rank)] : colourOf(backend);
    const name = asText(rank ? `${rank}, ${backend}` : `${backend} time`);
    const mean = {
      name,
      legendgroup: name,
      showlegend: true,
      x: step,
      y: scaled(mean_ms),
      customdata: slowest.map((index) => [process, index]),
      mode: step.length < 30 ? "lines+markers" : "lines",
      line: { color, width: 1.5, dash: rank && backend !== "host" ? "dot" : "solid" },
    };
    const band = {
      legendgroup: name,
      x: [...step, ...[...step].reverse()],
      y: scaled([...max_ms, ...[...min_ms].reverse()]),
      mode: "lines",
      line: { color: color + "55", width: 0.5 },
      fill: "toself",
      fillcolor: color + "30",
      hoverinfo: "skip",
      showlegend: false,
    };
    return block > 1 ? [band, mean] : [mean];
  });
  const steps = lines.flatMap((line) => line.step);
  const span = Math.max(...steps) - Math.min(...steps);
  draw(element, traces, {
    xaxis: { ...countAxis(span), title: axisTitle("step"), showgrid: false, fixedrange: false },
    yaxis: { ...axis, rangemode: "tozero", fixedrange: false },
    // A click goes to the nearest step, since a line is too thin to aim at.
    hoverdistance: -1,
  });
  element.on("plotly_click", ({ points: [{ customdata: [process, index] }] }) => {
    const figure = document.getElementById("clicked-step");
    showStep(figure, breakdowns[process][index]);
    figure.scrollIntoView({ block: "nearest" });
  });
}

function drawCharts({ trees, ranks, families, steps }) {
  const element = (id) => document.getElementById(id);
  trees.forEach((tree, index) => drawTree(element(`tree-${index}`), tree));
  ranks.forEach((chart, index) => drawRanks(element(`ranks-${index}`), chart));
  if (families.length) drawFamilies(element("families"), families);
  if (steps.lines.length) drawSteps(element("steps"), steps);
}
