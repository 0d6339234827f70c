// One timer's runs by duration: small for its row, and large for the figure under it.

// Runs that span more than this factor get a logarithmic axis.
const WIDEST_LINEAR = 10;

function sparkline({ counts }, colour) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  const tallest = Math.max(...counts);
  const heights = counts.map((count) => (count ? Math.max(count / tallest, 0.08) : 0));
  svg.classList.add("sparkline");
  svg.setAttribute("viewBox", `0 -1 ${Math.max(counts.length, 12)} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", `M0 0${heights.map((height) => `V${-height}h1`).join("")}V0`);
  path.setAttribute("fill", colour);
  return svg;
}

// At most `most` round times: 1, 2 and 5 in each decade where they fit, and otherwise powers of ten.
function logTicks(lowMs, highMs, most) {
  const first = Math.floor(Math.log10(lowMs));
  const decades = Array.from({ length: Math.ceil(Math.log10(highMs)) - first + 1 }, (_, n) => 10 ** (first + n));
  const inRange = (ms) => lowMs <= ms && ms <= highMs;
  for (const factors of [[1, 2, 5], [1, 3]]) {
    const ticks = decades.flatMap((decade) => factors.map((factor) => factor * decade)).filter(inRange);
    if (ticks.length <= most) return ticks;
  }
  const powers = decades.filter(inRange);
  return powers.filter((_, n) => n % Math.ceil(powers.length / most) === 0);
}

// Plotly's own ticks lose their unit on a logarithmic axis, and its own range loses a lone bar.
function distributionAxis(edgesMs, { axis, scaled }, width) {
  const [lowMs, highMs] = [edgesMs[0], edgesMs.at(-1)];
  const [low, high] = scaled([lowMs, highMs]);
  const ticksAt = (times) => ({ tickvals: scaled(times), ticktext: times.map((ms) => duration(ms)) });
  if (edgesMs.length === 2) {
    const margin = 6 * (high - low);
    return { range: [low - margin, high + margin], ...ticksAt([Math.sqrt(lowMs * highMs)]) };
  }
  if (highMs / lowMs <= WIDEST_LINEAR) return { ...axis, range: [low, high] };
  const ticks = logTicks(lowMs, highMs, Math.max(4, Math.floor(width / 90)));
  return { type: "log", range: [low, high].map(Math.log10), ...ticksAt(ticks) };
}

function drawDistribution(element, { from_ms, ratio, counts }, colour) {
  const edgesMs = [...counts, 0].map((_, bar) => from_ms * ratio ** bar);
  const scale = timeScale(edgesMs.at(-1));
  const edges = scale.scaled(edgesMs);
  // Enough digits to tell a bar's two edges apart.
  const edge = (bar) => duration(edgesMs[bar], Math.max(3, 1 + Math.ceil(-Math.log10(ratio - 1))));
  const trace = {
    type: "bar",
    x: edges.slice(0, -1),
    y: counts,
    offset: 0,
    width: counts.map((_, bar) => edges[bar + 1] - edges[bar]),
    marker: { color: colour, line: { color: themed("card"), width: 0.5 } },
    hovertext: counts.map((count, bar) => `${count.toLocaleString()} from ${edge(bar)} to ${edge(bar + 1)}`),
    hoverinfo: "text",
  };
  draw(element, [trace], {
    height: 190,
    xaxis: { ...distributionAxis(edgesMs, scale, element.clientWidth), showgrid: false },
    yaxis: { ...countAxis(Math.max(...counts)), title: axisTitle("runs") },
  });
}

function distributionCaption({ counts, zeros }) {
  if (!counts.length) return zeros ? "Every run took 0 ns." : "No run has finished.";
  return `Runs by duration.${zeros ? ` Runs of 0 ns, not drawn: ${zeros.toLocaleString()}.` : ""}`;
}
