// Polls state.json and draws it. Names from users' files only ever become text nodes.
"use strict";

const POLL_MS = 500;
const PATIENCE_MS = 4000;
const BUSY_SECONDS = 3;
const COLOURS = ["#1f6fb2", "#e07b00", "#1b9467", "#b8479b", "#56b4e9", "#8a6d1f", "#6a51c7", "#c8372d"];
const STATES = { up: "up", awaited: "awaited", late: "late", gone: "gone", crashed: "crashed by the scenario" };
const PLOT = { left: 62, right: 520, top: 10, bottom: 212 };

const byId = (id) => document.getElementById(id);
const whole = (value) => Math.round(value).toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function brief(value, digits = 3) {
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e6)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

function filled(made, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}
const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function section(id, shown) {
  byId(id).closest("section").hidden = !shown;
  return shown;
}

function status(stage, tone, remark, stale = false) {
  byId("status").className = `verdict ${tone}`;
  byId("stage").textContent = stage;
  byId("remark").textContent = remark;
  document.body.classList.toggle("stale", stale);
  document.title = `${stage} · rootmesh`;
}

function showStatus({ stage, age, agents }) {
  if (stage === "ended") return status("Ended", "", "The run has ended. Its verdict is in the terminal and in report.html.");
  if (stage === "failed") return status("Failed", "bad", "The run has ended with an error. The terminal says why.");
  if (stage === "starting") return status("Starting", "", "The coordinator is getting ready.");
  if (age > BUSY_SECONDS) return status("Busy", "doubtful", `The coordinator last reported ${whole(age)} s ago.`);
  if (stage === "waiting") return status("Waiting", "", "The run starts when every agent has a node.");
  const { late, gone } = agents.counts;
  if (gone) return status("Running", "doubtful", "Some agents are gone. The others go on without them.");
  status("Running", late ? "doubtful" : "good", late ? "Some agents are late." : "");
}

function showFigures({ stage, slot, slots, rate, course, messages, bytes, lost }) {
  const figures = [[whole(slot), slots ? `of ${whole(slots)} slots` : "slots, until converged"]];
  if (stage === "running" && rate !== null) figures.push([brief(rate), "slots a second"]);
  if (course && course.disagreement.at(-1) !== null) figures.push([brief(course.disagreement.at(-1), 2), "disagreement"]);
  if (course?.truncations.at(-1)) figures.push([whole(course.truncations.at(-1)), "truncations"]);
  if (messages) figures.push([whole(messages), `messages, ${bytes}`], [percent(lost / messages), "lost"]);
  byId("figures").replaceChildren(...figures.map(([value, name]) => element("div", {}, element("b", {}, value), name)));
}

function showAgents({ counts, tiles, strip, more }) {
  section("agents", true);
  const present = Object.entries(counts).filter(([, count]) => count);
  byId("counts").replaceChildren(...present.map(([state, count]) => element("span", { class: state }, `${whole(count)} ${STATES[state]}`)));
  byId("strip").hidden = !strip;
  byId("strip").replaceChildren(...(strip ?? []).map((state) => element("span", { class: state })));
  byId("tiles").replaceChildren(
    ...tiles.map(([name, state]) => element("span", { class: state }, state === "up" ? name : `${name}: ${state}`)),
    more ? `and ${whole(more)} more` : "",
  );
}

function ticksOver(low, high, leastStep) {
  const rough = Math.max((high - low) / 6, leastStep);
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step + 0);
}

function chart(id, slots, series, logarithmic) {
  const placed = (value) => (value === null ? NaN : logarithmic ? Math.log10(value) : value);
  const lines = series.map((values) => values.map(placed));
  const known = lines.flat().filter(Number.isFinite);
  if (!section(id, known.length > 0 && slots.length > 1)) return;
  let [low, high] = [Math.min(...known), Math.max(...known)];
  const margin = Math.max(0.06 * (high - low), 1e-3 * Math.abs(high)) || 1;
  [low, high] = logarithmic ? [Math.floor(low - 0.01), Math.ceil(high + 0.01)] : [low - margin, high + margin];
  const x = (slot) => PLOT.left + ((PLOT.right - PLOT.left) * slot) / slots.at(-1);
  const y = (value) => PLOT.bottom - (PLOT.bottom - PLOT.top) * ((value - low) / (high - low));
  const path = (values) =>
    values.map((value, n) => (Number.isFinite(value) ? `${Number.isFinite(values[n - 1]) ? "L" : "M"}${x(slots[n])} ${y(value)}` : "")).join("");
  byId(id).replaceChildren(
    ...ticksOver(low, high, logarithmic ? 1 : 0).flatMap((tick) => [
      shape("path", { d: `M${PLOT.left} ${y(tick)}H${PLOT.right}`, stroke: "#e6e9ed" }),
      shape("text", { x: PLOT.left - 6, y: y(tick) + 4, "text-anchor": "end" }, brief(logarithmic ? 10 ** tick : tick, 5)),
    ]),
    ...ticksOver(0, slots.at(-1), 1).map((tick) => shape("text", { x: x(tick), y: PLOT.bottom + 16, "text-anchor": "middle" }, whole(tick))),
    shape("path", { d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}`, stroke: "#66717e", fill: "none" }),
    shape("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 34, "text-anchor": "middle" }, "slot"),
    ...lines.map((values, n) => shape("path", { d: path(values), stroke: COLOURS[n], "stroke-width": 1.8, fill: "none" })),
  );
}

function showMap({ names, states, places, senders, receivers, grades, key }) {
  const points = places.map(([x, y]) => [205 + 136 * x, 160 - 136 * y]);
  const pairs = new Set(senders.map((sender, n) => `${sender} ${receivers[n]}`));
  const paths = key.map(() => "");
  senders.forEach((sender, n) => {
    const [from, to] = [points[sender], points[receivers[n]]];
    const start = pairs.has(`${receivers[n]} ${sender}`) ? from.map((value, axis) => (value + to[axis]) / 2) : from;
    paths[grades[n]] += `M${start}L${to}`;
  });
  const width = Math.min(3, 24 / Math.sqrt(senders.length));
  const short = names.every((name) => name.length <= 2);
  const inside = short && names.length <= 20;
  const radius = inside ? 12 : Math.min(7, Math.max(2, 32 / Math.sqrt(names.length)));
  const label = (name, n) => {
    const [x, y] = places[n];
    const reach = Math.hypot(x, y) || 1;
    const [dx, dy] = inside ? [0, 0] : short ? [x / reach, -y / reach] : [0, y < 0 ? 1 : -1];
    const place = { x: points[n][0] + (radius + 8) * dx, y: points[n][1] + (radius + 8) * dy + 4 };
    const style = `fill: #1d2733; font-size: ${names.length <= 24 ? 12 : 9}px`;
    return shape("text", { ...place, "text-anchor": "middle", style }, name.slice(0, 14));
  };
  byId("map").replaceChildren(
    ...paths.map((d, grade) => shape("path", { d, stroke: key[grade][1], "stroke-width": width })),
    ...points.map(([cx, cy], n) => shape("circle", { cx, cy, r: radius, class: states[n] }, shape("title", {}, `${names[n]}: ${states[n]}`))),
    ...(names.length <= (short ? 60 : 24) ? names.map(label) : []),
    ...key.filter((_, grade) => paths[grade]).flatMap(([name, colour], row) => [
      shape("path", { d: `M410 ${120 + 20 * row}h18`, stroke: colour, "stroke-width": 4 }),
      shape("text", { x: 435, y: 124 + 20 * row }, name),
    ]),
  );
}

function showLinks(links) {
  if (!links) {
    byId("links").textContent = "In a network this large, losses are counted only in total.";
    return;
  }
  const { count, troubled, worst } = links;
  const row = ([name, loss, retired]) =>
    element("tr", {}, element("td", {}, name), element("td", {}, retired ? "retired" : ""), element("td", { class: "number" }, `${percent(loss)} lost`));
  byId("worst").replaceChildren(...worst.map(row));
  byId("links").textContent = `${troubled ? whole(troubled) : "None"} of ${whole(count)} links ${troubled > 1 ? "have" : "has"} lost messages.`;
}

function show(state) {
  showStatus(state);
  if (!state.agents) return;
  const { title, agents, course, reviewed, links } = state;
  byId("title").textContent = title;
  showFigures(state);
  showAgents(agents);
  if (course) {
    chart("estimates", course.slot, course.estimates, false);
    // Agents that start together differ only by rounding in slot 0, which would stretch the axis.
    const distances = [course.spread, course.disagreement].map((values) => [null, ...values.slice(1)]);
    chart("disagreement", course.slot, distances, true);
  }
  if (section("worst", reviewed)) showLinks(links);
  if (section("map", Boolean(links?.map))) showMap(links.map);
}

// Polling goes on after the end, so that the page picks up a resumed run.
let over = false;
async function poll() {
  const state = await fetch("state.json?polling", { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(poll, over ? 4 * POLL_MS : POLL_MS);
  if (state) {
    over = ["ended", "failed"].includes(state.stage);
    show(state);
  } else if (!over) {
    status("Unreachable", "bad", "The coordinator does not answer. It may have ended or lost its connection. This is the last it said.", true);
  }
}
poll();
