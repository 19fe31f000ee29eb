// The view (filter, order, period and theme) lives in the address after the #, so that a link keeps it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const view = () => new URLSearchParams(location.hash.slice(1));
const source = document.getElementById("data");
const data = source && JSON.parse(source.textContent);
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const DAY = 86400e3;
const MOST_DOTS = 90;
let drawn = null;

function change(key, value) {
  const next = view();
  if (value) next.set(key, value);
  else next.delete(key);
  history.replaceState(null, "", `#${next}`);
  show();
}

function show() {
  document.documentElement.dataset.theme = view().get("theme") ?? "";
  for (const link of all("a[data-keep]")) link.hash = location.hash;
  for (const button of all("[data-days]")) button.ariaPressed = button.dataset.days === (view().get("days") ?? "");
  if (document.getElementById("models")) showTable();
  if (window.Plotly) showCharts();
}

function showTable() {
  const filter = view().get("filter") ?? "";
  const words = filter.toLowerCase().split(/\s+/);
  const rows = all("#models tbody tr");
  document.getElementById("filter").value = filter;
  for (const row of rows) row.hidden = !words.every((word) => row.dataset.text.toLowerCase().includes(word));
  document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);

  const order = view().get("sort") ?? "status";
  const sign = order.startsWith("-") ? -1 : 1;
  const headers = all("#models th");
  const column = headers.findIndex((header) => header.dataset.sort === order.replace("-", ""));
  headers.forEach((header, index) => (header.ariaSort = index !== column ? null : sign > 0 ? "ascending" : "descending"));
  if (column < 0) return;
  const byName = (a, b) => a.cells[0].dataset.value.localeCompare(b.cells[0].dataset.value, "en", { numeric: true });
  rows.sort((a, b) => {
    if (column === 0) return sign * byName(a, b);
    const [x, y] = [a, b].map((row) => row.cells[column].dataset.value);
    return (x === "") - (y === "") || sign * (x - y) || byName(a, b);
  });
  document.querySelector("#models tbody").append(...rows);
}

function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

function showCharts() {
  const wanted = `${view().get("days")} ${colour("text")}`;
  if (wanted === drawn) return;
  drawn = wanted;
  const days = Number(view().get("days")) || Infinity;
  const start = Date.parse(data.time.at(-1)) - days * DAY;
  const shown = [...data.time.keys()].filter((index) => Date.parse(data.time[index]) >= start);
  for (const element of all(".chart")) drawChart(element, shown);
}

function drawChart(element, shown) {
  const name = element.dataset.chart;
  const values = name === "peak_bytes" ? data[name].map((bytes) => bytes && bytes / 2 ** 20) : data[name];
  const format = { level: ".3f", peer_ratio: ".2f", error: ".1e" }[name] ?? ".4~r";
  // Plotly reads tags in its labels.
  const asText = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  const trace = (indices, ys, style) => ({
    x: indices.map((index) => data.time[index]),
    y: indices.map((index) => ys[index]),
    customdata: indices,
    text: indices.map((index) => `${data.commit[index].slice(0, 7)} ${asText(data.title[index].slice(0, 50))}`),
    hovertemplate: `%{y:${format}} on %{x|%Y-%m-%d}<br>%{text}<extra></extra>`,
    ...style,
  });
  const marked = (flags, marker) => trace(shown.filter((index) => flags(index)), values, { mode: "markers", marker });
  const fell = (index) => (data.change ? data.change[index] < 0 : values[index] < values.slice(0, index).findLast(Boolean));

  const line = { color: colour("accent"), width: 1.8 };
  const isAlone = (index) => values[index - 1] == null && values[index + 1] == null;
  const size = shown.map((index) => (shown.length <= MOST_DOTS || isAlone(index) ? 6 : 0));
  const main = trace(shown, values, { mode: size.some(Boolean) ? "lines+markers" : "lines", line, marker: { size, opacity: 1, line: { width: 0 } } });
  if (name === "rate") {
    const reach = (ends) => shown.map((index) => Math.abs((ends[index] ?? values[index]) - values[index]));
    main.error_y = { array: reach(data.rate_high), arrayminus: reach(data.rate_low), thickness: 1, width: 0, color: colour("quiet") };
  }
  const traces = [main];
  if (name === "rate" || name === "level") {
    traces.push(marked((index) => data.stepped[index] && fell(index), { symbol: "triangle-down", size: 13, color: colour("bad") }));
    traces.push(marked((index) => data.stepped[index] && !fell(index), { symbol: "triangle-up", size: 13, color: colour("good") }));
  }
  if (data.new_setup && name !== "level") {
    traces.push(marked((index) => data.new_setup[index], { symbol: "diamond-open", size: 11, color: colour("text") }));
  }

  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true, fixedrange: true };
  const isRatio = name === "level" || name === "peer_ratio";
  const yaxis = isRatio
    ? { ticksuffix: "×", tickformat: ".2f", autorangeoptions: { include: [0.95, 1.05] } }
    : { rangemode: name === "rate" ? "normal" : "tozero", exponentformat: name === "error" ? "e" : "none" };
  const layout = {
    margin: { l: 8, r: 8, t: 10, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("quiet"), family: "system-ui, sans-serif" },
    showlegend: false,
    dragmode: false, // or a finger on a chart could not scroll the page
    xaxis: { ...axis, type: "date", showgrid: false },
    yaxis: { ...axis, ...yaxis },
  };
  const isNew = !element.data;
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
  if (isNew) {
    element.on("plotly_click", ({ points }) => {
      location.href = `${source.dataset.root}runs/${data.run[points[0].customdata]}.html${location.hash}`;
    });
  }
}

document.getElementById("theme").onclick = () => {
  const isDark = view().has("theme") ? view().get("theme") === "dark" : systemIsDark.matches;
  change("theme", isDark ? "light" : "dark");
};
document.getElementById("filter")?.addEventListener("input", (event) => change("filter", event.target.value));
for (const button of all("[data-days]")) button.onclick = () => change("days", button.dataset.days);
for (const header of all("th[data-sort]")) {
  header.onclick = () => change("sort", (header.ariaSort === "ascending" ? "-" : "") + header.dataset.sort);
}
addEventListener("hashchange", show);
systemIsDark.addEventListener("change", show);
show();
performance.mark("usable");

// Plotly is large, so the page is painted first.
if (data) {
  const script = Object.assign(document.createElement("script"), { src: `${source.dataset.root}assets/plotly.min.js`, onload: show });
  requestAnimationFrame(() => setTimeout(() => document.head.append(script)));
}
