// Muted, so that a GPU with a finding stands out among them.
const LINE_COLOURS = ["#6189b5", "#5f9472", "#9381bb", "#4796a1", "#808c99", "#5b7aa3", "#87964f", "#a97ea1"];
const TONES = { fail: "var(--red)", warn: "var(--amber)", unknown: "var(--violet)", not_run: "var(--quiet)", waived: "var(--blue)" };

// Each line is {name, status, values}, with null where there is no figure. Spans and marks are as in blocks.py.
function drawTimeline([caption, limit], times, lines, spans, marks, signs) {
  const width = pictureWidth(), [height, left, right, top, bottom] = [236, 44, width - 10, 26, 200];
  const total = spans.at(-1)[2] || 1;
  const [perUnit, unit] = total >= 7200 ? [3600, "hours"] : total >= 120 ? [60, "minutes"] : [1, "seconds"];
  const across = (seconds) => Number((left + seconds / total * (right - left)).toFixed(1));
  const [low, high] = extent([...lines.flatMap((line) => line.values).filter((value) => value !== null), ...(limit ? [limit[1]] : [])]);
  const round = high > 250 ? 500 : 20, floor = Math.floor(low / round) * round;
  const scale = axis([high - floor], "linear", bottom, top), down = (value) => scale.place(value - floor);
  const shapes = [
    spans.map(([name, from, to], number) => {
      const room = Math.floor((across(to) - across(from)) / 5.8), label = name.length <= room ? name : name.replace(/^\w+\./, "");
      return svg("g", {}, svg("title", {}, name),
        svg("rect", { x: across(from), y: top - 16, width: across(to) - across(from), height: bottom - top + 16, fill: number % 2 ? "var(--paper)" : "var(--wash)" }),
        label.length <= room && svg("text", { x: across((from + to) / 2), y: top - 5, "text-anchor": "middle" }, label));
    }),
    scale.ticks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: scale.place(tick), y2: scale.place(tick) }),
      svg("text", { x: left - 6, y: scale.place(tick) + 4, "text-anchor": "end" }, short(tick + floor))]),
    axis([total / perUnit], "linear", 0, 1).ticks.filter((tick) => tick * perUnit <= total).map((tick) =>
      svg("text", { x: across(tick * perUnit), y: bottom + 15, "text-anchor": "middle" }, short(tick))),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, `${unit} of testing`),
  ];
  const pens = lines.map(({ status }, number) => ({
    fill: "none", stroke: TONES[status] || LINE_COLOURS[number % LINE_COLOURS.length],
    "stroke-width": status === "pass" ? 1 : 2.4, "stroke-linecap": "round", "stroke-linejoin": "round",
  }));
  const outline = (values) => values.map((value, index) => value === null ? ""
    : `${index && values[index - 1] !== null ? "L" : "M"}${across(times[index])} ${down(value)}h0`).join("");
  const paths = lines.map((line, number) => svg("path", { ...pens[number], class: line.status, d: outline(line.values) }, svg("title", {}, line.name)));
  shapes.push(paths.filter((path) => path.matches(".pass")), paths.filter((path) => !path.matches(".pass")));
  const keys = lines.map(({ name, status }, number) =>
    key(status === "pass" ? name : html("b", {}, `${signs[status]} ${name}`), svg("line", { ...pens[number], x1: 0, x2: 24, y1: 5, y2: 5 })));
  if (limit) {
    const pen = { stroke: "var(--ink)", "stroke-dasharray": "7 3" };
    shapes.push(svg("line", { ...pen, x1: left, x2: right, y1: down(limit[1]), y2: down(limit[1]) }));
    keys.push(key(`${limit[0]}, ${limit[1]}`, svg("line", { ...pen, x1: 0, x2: 24, y1: 5, y2: 5 })));
  }
  // The worst is drawn last, and so on top.
  const rank = (mark) => Object.keys(TONES).indexOf(mark[2]);
  for (const [span, line, status, text] of [...marks].sort((one, other) => rank(other) - rank(one))) {
    const middle = (spans[span][1] + spans[span][2]) / 2, near = times.findIndex((time) => time >= middle);
    const value = lines[line]?.values[near] ?? null;
    shapes.push(svg("g", { class: "mark", transform: `translate(${across(value === null ? middle : times[near])} ${value === null ? top + 9 : down(value)})` },
      svg("title", {}, text), svg("circle", { r: 7, fill: TONES[status], stroke: "var(--paper)" }),
      svg("text", { y: 3.5, "text-anchor": "middle", "font-size": 10, style: "fill: var(--paper); font-weight: 700" }, signs[status])));
  }
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": plain(caption) }, shapes);
  return html("figure", { class: "timeline" }, html("figcaption", {}, caption), picture, html("div", { class: "keys" }, keys));
}

const MOST_OPEN_NODES = 96;

// A rack's table is built when it is first opened. In a large fleet only racks with a finding start open.
function drawRacks({ slots, racks, unit }, signs, nodeLink) {
  const known = (values) => values.flat().filter((value) => value !== null);
  const all = known(racks.flatMap((rack) => rack.values)).sort((one, other) => one - other), usual = all[all.length >> 1];
  const shade = (value) => {
    const excess = Math.max(-1, Math.min(1, (value - usual) / 20));
    return mix(excess > 0 ? "hot" : "cold", 8 + 92 * Math.abs(excess));
  };
  const cell = (value, status) => html("td", value === null ? {} : { style: `background: ${shade(value)}`, class: status ? "flagged" : "" },
    status && signs[status], value ?? "–");
  const large = racks.reduce((count, rack) => count + rack.hosts.length, 0) > MOST_OPEN_NODES;
  return html("div", { class: "racks" }, racks.map(({ name, hosts, values, findings }) => {
    const statuses = new Map(findings.map(([row, column, status]) => [`${row} ${column}`, status]));
    const peaks = known(values).sort((one, other) => one - other), median = peaks[peaks.length >> 1];
    const chip = (word, value) => html("span", { style: `background: ${shade(value)}` }, `${word} ${value} ${unit}`);
    const element = html("details", {}, html("summary", {}, html("b", {}, name), chip("median", median), chip("peak", peaks.at(-1))));
    const build = () => element.childElementCount > 1 || element.append(html("table", {},
      html("tr", {}, html("th", {}, slots[0].startsWith("OAM") && "OAM"), slots.map((slot) => html("th", {}, slot.replace("OAM ", "")))),
      hosts.map((host, row) => html("tr", {}, html("th", {}, nodeLink(host), statuses.has(`${row} -1`) && html("b", {}, ` ${signs[statuses.get(`${row} -1`)]}`)),
        values[row].map((value, column) => cell(value, statuses.get(`${row} ${column}`)))))));
    element.addEventListener("toggle", build);
    element.open = !large || findings.length > 0;
    if (element.open) build();
    return element;
  }));
}
