"use strict";
// Three kinds of chart, which know nothing of engines. Text only ever enters as text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) =>
  value.toLocaleString("en", value < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

function legend(entries) {
  const items = entries.map(([name, colour]) =>
    html("span", {}, html("i", { style: `background:${colour}` }), name));
  return html("div", { class: "legend" }, ...items);
}

/** Two ends around the values, the ticks between them, and where a value lies from 0 to 1. */
function scale(values, { log = false, zero = false, ticks: wanted = 7 } = {}) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const ticks = [];
  if (log) {
    [low, high] = [Math.floor(Math.log2(low / 1.1)), Math.ceil(Math.log2(high * 1.1))];
    const step = Math.ceil((high - low) / (wanted + 1));
    for (let power = low; power <= high; power += step) ticks.push(2 ** power);
    const at = (value) => (Math.log2(value) - low) / (high - low);
    return { low: 2 ** low, high: 2 ** high, ticks, at };
  }
  const margin = 0.1 * ((zero ? high : high - low) || high || 1);
  [low, high] = [zero ? 0 : Math.max(0, low - margin), high + margin];
  const rough = (high - low) / wanted;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  for (let index = Math.ceil(low / step); index * step <= high; index++) {
    ticks.push(Number((index * step).toPrecision(9)));
  }
  return { low, high, ticks, at: (value) => (value - low) / (high - low) };
}

/**
 * A scatter plot as wide as `box`. A point has x, y, colour, name and tip, and perhaps label,
 * range, square and faint. `lines(xs, ys)` gives polylines in the data's own units.
 */
function scatter(box, { points, x, y, height, lines = () => [] }) {
  const width = Math.max(200, box.clientWidth);
  const [left, right, top, bottom] = [46, width - 24, 26, height - 40];
  const xs = scale([...points.map((p) => p.x), ...(x.include ?? [])], { ...x, ticks: Math.max(5, Math.floor(width / 100)) });
  const ys = scale([...points.flatMap((p) => p.range ?? [p.y]), ...(y.include ?? [])], y);
  const across = (value) => left + xs.at(value) * (right - left);
  const up = (value) => bottom - ys.at(value) * (bottom - top);
  const tick = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });
  const plot = svg("svg", { width, height, role: "img", "aria-label": `${y.title} against ${x.title}` });
  for (const value of xs.ticks) {
    const at = across(value);
    plot.append(
      svg("line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom }),
      svg("text", { x: at, y: bottom + 16, "text-anchor": "middle" }, tick(value)));
  }
  for (const value of ys.ticks) {
    plot.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: up(value), y2: up(value) }),
      svg("text", { x: left - 6, y: up(value) + 4, "text-anchor": "end" }, tick(value)));
  }
  plot.append(
    svg("text", { x: 0, y: 12 }, y.title),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, x.title));
  box.append(plot);

  const labels = [];
  for (const { kind, path, label, colour } of lines(xs, ys)) {
    const corners = path.map(([a, b]) => [across(a), up(b)]);
    plot.append(svg("polyline", { class: kind, points: corners.join(" "), style: colour ? `stroke:${colour}` : "" }));
    if (label) labels.push([label, across(label.x), up(label.y)]);
  }
  const taken = [];
  for (const point of points.toReversed()) {
    const [cx, cy] = [across(point.x), up(point.y)];
    const mark = svg("g", point.faint ? { class: "mark faint" } : { class: "mark" });
    Object.assign(mark.dataset, { name: point.name, tip: point.tip });
    const style = `fill:${point.colour}`;
    if (point.range) {
      const [y1, y2] = point.range.map(up);
      mark.append(svg("line", { x1: cx, x2: cx, y1, y2, style: `stroke:${point.colour};stroke-width:2` }));
    }
    mark.append(
      svg("circle", { class: "ring", cx, cy, r: 9 }),
      point.square
        ? svg("rect", { class: "dot", x: cx - 5, y: cy - 5, width: 10, height: 10, style })
        : svg("circle", { class: "dot", cx, cy, r: 5.5, style }));
    plot.append(mark);
    taken.push({ x: cx - 6, y: cy - 6, width: 12, height: 12 });
  }
  const named = points.filter((p) => p.label).map((p) => [{ text: p.label }, across(p.x), up(p.y)]);
  const frame = { left: left + 2, right: width, top: top - 12, bottom };
  for (const [{ text }, cx, cy] of [...named, ...labels]) place(plot, text, cx, cy, taken, frame);
}

/** The path along the highest point at or before each x, out to `end`. */
function staircase(points, end) {
  const path = [];
  for (const { x, y } of points.toSorted((a, b) => a.x - b.x || b.y - a.y)) {
    const level = path.at(-1)?.[1] ?? y;
    if (y >= level) path.push([x, level], [x, y]);
  }
  return path.length ? [...path, [end, path.at(-1)[1]]] : path;
}

/** Writes `text` at the first free place around a point, or nowhere. */
function place(plot, text, cx, cy, taken, frame) {
  const label = plot.appendChild(svg("text", { class: "label" }, text));
  const [width, height] = [label.getComputedTextLength(), 13];
  const centred = Math.min(Math.max(cx - width / 2, frame.left), frame.right - width);
  const [before, after] = [cx - width - 11, cx + 11];
  const places = [
    [before, cy - 17], [after, cy + 3], [centred, cy - 25], [after, cy - 7], [before, cy - 7],
    [centred, cy + 11], [after, cy - 17], [before, cy + 3],
  ];
  const free = places.find(([x, y]) =>
    x >= frame.left && x + width <= frame.right && y >= frame.top && y + height <= frame.bottom &&
    !taken.some((t) => x < t.x + t.width && t.x < x + width && y < t.y + t.height && t.y < y + height));
  if (!free) return label.remove();
  const [x, y] = free;
  fill(label, { x, y: y + 11 }, []);
  taken.push({ x, y, width, height });
}

function strip(name, track, figure) {
  return html("div", { class: "strip", "data-name": name }, html("span", {}, name), track, html("span", {}, figure));
}

/** A bar for each line, `{name, parts: [{value, colour, tip}], figure}`, all to one scale. */
function stackedBars(box, lines) {
  const total = (line) => line.parts.reduce((sum, part) => sum + part.value, 0);
  const longest = Math.max(...lines.map(total)) || 1;
  const bar = ({ value, colour, tip }) =>
    html("i", { style: `width:${(100 * value) / longest}%;background:${colour}`, "data-tip": tip });
  const strips = lines.map((line) =>
    strip(line.name, html("div", { class: "track" }, ...line.parts.map(bar)), line.figure));
  box.append(html("div", { class: "strips" }, ...strips));
}

/** Dots on a shared axis for each line, `{name, colour, dots: [{value, tip}], figure}`. */
function dotRanges(box, lines) {
  const axis = scale(lines.flatMap((line) => line.dots.map((dot) => dot.value)), { ticks: 5 });
  const strips = lines.map(({ name, colour, dots, figure }) => {
    const places = dots.map((dot) => 100 * axis.at(dot.value));
    const [from, to] = [Math.min(...places), Math.max(...places)];
    const range = html("i", { class: "range", style: `left:${from}%;width:${to - from}%;background:${colour}` });
    const marks = dots.map((dot, index) =>
      html("i", { style: `left:${places[index]}%;background:${colour}`, "data-tip": dot.tip }));
    return strip(name, html("div", { class: "track line" }, range, ...marks), figure);
  });
  const tick = (value) => html("span", { style: `left:${100 * axis.at(value)}%` }, String(value));
  const ticks = html("div", { class: "track" }, ...axis.ticks.map(tick));
  box.append(html("div", { class: "strips" }, ...strips,
    html("div", { class: "strip scale" }, html("span"), ticks, html("span", {}, "MHz"))));
}
