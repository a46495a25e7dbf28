"use strict";

// Control characters and direction overrides are spelt out, as in the other reports.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const plain = (text) => String(text).replace(UNSAFE, (character) => {
  const code = character.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
});

// Everything on the page is built here, so no text is ever parsed as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== false && child !== undefined) element.append(child instanceof Node ? child : plain(child));
  }
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const COLOURS = ["blue", "red", "amber", "violet", "green", "pink"].map((name) => `var(--${name})`);
const MARKS = ["M-2 0a2 2 0 104 0a2 2 0 10-4 0", "M-3-3h6v6h-6z", "M0-4l4 7h-8z", "M0-4l4 4-4 4-4-4z", "M0 4l4-7h-8z", "M-4-1h8v2h-8z"];
const BAND = "var(--band)";
const mix = (colour, percent) => `color-mix(in srgb, var(--${colour}) ${Math.round(percent)}%, var(--paper))`;
// A picture is drawn to fit a phone, since shrinking it would shrink its labels.
const pictureWidth = () => Math.max(280, Math.min(600, document.documentElement.clientWidth - 24));
const short = (value) => Math.abs(value) >= 1e6 ? value.toExponential(0) : String(Number(value.toPrecision(4)));
const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function bytes(size) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(size) / 10)));
  return `${short(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function axis(values, scale, from, to, mostTicks = 7) {
  const ticks = [];
  let [low, high] = extent(scale === "linear" ? [0, ...values] : values.filter((value) => value > 0));
  let along = (value) => value;
  if (scale === "linear") {
    const rough = (high - low || 1) / (mostTicks - 1), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    [low, high] = [Math.floor(low / step) * step, (Math.floor(high / step) + 1) * step];
    for (let tick = low; tick < high + step / 2; tick += step) ticks.push(tick);
  } else {
    if (low > high) [low, high] = [1, 10];
    const base = scale === "bytes" ? 2 : 10, least = low;
    along = (value) => Math.log2(Math.max(value, least)) / Math.log2(base);
    [low, high] = [Math.floor(along(low) + 1e-9), Math.ceil(along(high) - 1e-9)];
    if (low === high) low -= 1;
    for (let power = high; power >= low; power -= Math.ceil((high - low) / mostTicks)) ticks.push(base ** power);
    along = (value) => Math.max(low, Math.log2(Math.max(value, Number.MIN_VALUE)) / Math.log2(base));
  }
  const place = (value) => Number((from + (along(value) - low) / (high - low) * (to - from)).toFixed(1));
  return { ticks, place, label: scale === "bytes" ? bytes : short };
}

function key(name, ...shapes) {
  return html("span", {}, svg("svg", { width: 24, height: 10 }, shapes), name);
}

// Each series is {name, style, points: [[x, y], ...]}, and the band is {name, points: [[x, low, high], ...]}.
function drawPlot([caption, xLabel, yLabel, xScale, yScale], series, band) {
  const width = pictureWidth(), [height, left, right, top, bottom] = [280, 52, width - 24, 10, 240];
  const all = [...series.flatMap((one) => one.points), ...(band ? band.points : [])];
  const x = axis(all.map((point) => point[0]), xScale, left, right, Math.min(7, Math.floor(width / 75)));
  const y = axis(all.flatMap((point) => point.slice(1)), yScale, bottom, top);
  const path = (points) => points.map(([at, value]) => `${x.place(at)},${y.place(value)}`).join(" ");
  const shapes = [
    y.ticks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y.place(tick), y2: y.place(tick) }),
      svg("text", { x: left - 6, y: y.place(tick) + 4, "text-anchor": "end" }, y.label(tick))]),
    x.ticks.map((tick) => [
      svg("line", { class: "grid", x1: x.place(tick), x2: x.place(tick), y1: top, y2: bottom }),
      svg("text", { x: x.place(tick), y: bottom + 15, "text-anchor": "middle" }, x.label(tick))]),
    svg("text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" }, xLabel),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yLabel),
  ];
  const keys = [];
  if (band) {
    const outline = [...band.points, ...band.points.map(([at, , high]) => [at, high]).reverse()];
    shapes.push(svg("polygon", { points: path(outline), fill: BAND, stroke: BAND, "stroke-width": 2 }));
    keys.push(key(band.name, svg("rect", { width: 24, height: 10, fill: BAND })));
  }
  let lines = 0, limits = 0;
  for (const { name, style, points } of series) {
    const isLimit = style === "limit", number = isLimit ? limits++ : lines++;
    const colour = isLimit ? "var(--ink)" : COLOURS[number % COLOURS.length];
    const pen = { fill: "none", stroke: style === "points" ? "none" : colour, "stroke-width": isLimit ? 1 : 1.4 };
    if (isLimit) pen["stroke-dasharray"] = ["7 3", "2 3", "7 3 2 3"][number % 3];
    const mark = (across, down, tip) => svg("path",
      { d: isLimit ? "M-.7-5h1.4v10h-1.4z" : MARKS[number % MARKS.length], fill: colour, transform: `translate(${across} ${down})` },
      tip && svg("title", {}, tip));
    const level = isLimit && points.length === 1 && y.place(points[0][1]);
    shapes.push(svg("polyline", { ...pen, points: level === false ? path(points) : `${left},${level} ${right},${level}` }));
    shapes.push(points.map(([at, value]) => mark(x.place(at), y.place(value), `${name}: ${value} at ${x.label(at)}`)));
    const where = level === false ? "" : ` at ${x.label(points[0][0])}`;
    keys.push(key(name + where, svg("line", { ...pen, x1: 0, x2: 24, y1: 5, y2: 5 }), !isLimit && mark(12, 5)));
  }
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": plain(caption) }, shapes);
  return html("figure", { class: "plot" }, html("figcaption", {}, caption), picture, html("div", { class: "keys" }, keys));
}

// Each spot is {row, column, status, value}. What did not pass carries its sign, however small the cells are.
function drawHeatmap([caption, unit, ...labels], spots, signs) {
  const names = labels.map((label) => label.length > 22 ? `${label.slice(0, 10)}…${label.slice(-11)}` : label);
  const margin = 10 + 6.8 * extent(names.map((name) => name.length))[1];
  const room = pictureWidth() < 600 ? Math.max(pictureWidth() - margin - 6, 160) : 520;
  const count = labels.length, cell = Math.min(46, room / count), side = cell * count, roomy = cell >= 30;
  const [low, high] = extent(spots.filter((spot) => spot.status === "pass" && spot.value !== null).map((spot) => spot.value));
  // The scale spans at least a fifth of the best value, so that noise looks even.
  const span = Math.max(high - low, high / 5) || 1;
  const shade = (value) => mix("cold", 100 - 85 * (high - value) / span);
  const shapes = [svg("rect", { width: side, height: side, fill: "none", stroke: "var(--rule)" })], flags = [];
  names.forEach((name, index) => {
    if (index % Math.ceil(13 / cell)) return;
    const middle = (index + 0.5) * cell + 4;
    shapes.push(svg("text", { x: -5, y: middle, "text-anchor": "end" }, name));
    shapes.push(svg("text", { transform: `translate(${middle} -5) rotate(-90)` }, name));
  });
  for (const { row, column, status, value } of spots) {
    const passed = status === "pass", size = Math.max(cell - (cell > 8), passed ? 2 : 9);
    const [across, down] = [(column + 0.5) * cell, (row + 0.5) * cell];
    const figure = value === null ? "" : String(Number(value.toPrecision(3)));
    const tip = `${labels[row]} and ${labels[column]}: ${value === null ? "no figure" : `${value} ${unit}`}, ${status.replace("_", " ")}`;
    const text = [passed ? "" : signs[status], roomy ? figure : ""].join("");
    (passed ? shapes : flags).push(svg("g", { class: status }, svg("title", {}, tip),
      svg("rect", { x: across - size / 2, y: down - size / 2, width: size, height: size,
        style: `fill: ${passed && value !== null ? shade(value) : "var(--tint)"}` }),
      text && svg("text", { x: across, y: down + 3.5, "text-anchor": "middle", "font-size": roomy ? 11 : 9,
        style: "fill: var(--sign, var(--ink))" }, text)));
  }
  const whole = margin + side + 6;
  const picture = svg("svg", { viewBox: `${-margin} ${-margin} ${whole} ${whole}`, width: whole, role: "img", "aria-label": plain(caption) }, shapes, flags);
  const swatch = (value) => key(`${short(value)} ${unit}`, svg("rect", { width: 24, height: 10, fill: shade(value) }));
  const keys = [low <= high && [swatch(high - span), swatch(high)], html("span", { class: "aside" }, "Blank: not measured")];
  return html("figure", { class: "heatmap" }, html("figcaption", {}, `${caption}, ${unit}`), picture, html("div", { class: "keys" }, keys));
}
