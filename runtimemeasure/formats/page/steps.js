// Where the time of one step went: a bar for each of its longest timers.

// A smaller part of a step that is in no timer is not worth a bar.
const LEAST_UNTIMED = 0.005;

function addBar(list, { name, backend, usual_ms }, ms, longestMs) {
  const item = list.appendChild(document.getElementById("step-part").content.firstElementChild.cloneNode(true));
  const [label, figures, bar] = item.children;
  label.textContent = backend ? `${name} (${backend})` : name;
  figures.textContent = duration(ms) + (usual_ms == null ? "" : `, median ${duration(usual_ms)}`);
  bar.style.width = `${(100 * ms) / longestMs}%`;
  bar.style.background = colourOf(backend);
}

function showStep(figure, { index, owner, ms, is_host_time, parts, left_out, untimed_ms }) {
  const where = owner ? ` on ${owner}` : "";
  const length = ms ? `: ${duration(ms)}${is_host_time ? " of host time" : ""}` : "";
  const others = left_out ? ` Shorter timers, left out: ${left_out.toLocaleString()}.` : "";
  const list = figure.querySelector("ul");
  const longestMs = Math.max(ms, ...parts.map(([time]) => time));
  const overlap = longestMs > 1.01 * ms ? " A timer that is longer overlaps other steps or its own runs." : "";
  figure.querySelector("figcaption").textContent = `Step ${index}${where}${length}.${overlap}${others}`;
  list.replaceChildren();
  for (const [time, path] of parts) addBar(list, REPORT.step_paths[path], time, longestMs);
  if (untimed_ms > LEAST_UNTIMED * ms) addBar(list, { name: "in no timer" }, untimed_ms, longestMs);
  figure.hidden = false;
}

function listSlowestSteps(section, steps) {
  const figure = section.querySelector("figure");
  const buttons = steps.map((step) => {
    const button = section.querySelector(".controls").appendChild(document.createElement("button"));
    button.textContent = `Step ${step.index}: ${duration(step.ms)}`;
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = other === button;
      showStep(figure, step);
    };
    return button;
  });
  buttons[0].click();
}
