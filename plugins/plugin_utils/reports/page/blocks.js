const byId = (id) => document.getElementById(id);
const { signs, shared, nodes, sections: fleetSections } = JSON.parse(byId("data").textContent);
const positions = new Map(nodes.map((node, position) => [node.host, position]));
const addressOf = (host, query = "") => `#node/${encodeURIComponent(host)}${query && `?${query}`}`;
const badge = (name) => html("span", { class: `status ${name}` }, html("i", { "aria-hidden": true }, signs[name]), name.replace("_", " "));
const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => index % 2 ? html("code", { class: "typed" }, part) : part);

// A cell as blocks.py packs it. Evidence with no host is of the node whose page it is on, which node.js fills in.
function content(cell) {
  if (cell === null) return html("span", { class: "aside", title: "not on record" }, "–");
  if (!Array.isArray(cell)) return cell;
  const [kind, text, place, host] = cell;
  if (kind === "status") return badge(text);
  if (kind === "code") return html("code", {}, text);
  if (kind === "aside") return html("span", { class: "aside" }, text);
  if (kind === "remedy") return withCode(text);
  if (kind === "node" && positions.has(text)) return html("a", { href: addressOf(text) }, text);
  if (kind !== "evidence") return text;
  const at = place ? `${text}.${place}` : text;
  return html("a", { "data-evidence": at, href: host ? addressOf(host, `at=${at}`) : "" }, host && `${host} `, text);
}

// On a phone each row becomes a card, whose cells need their columns' names.
function asCards(table) {
  const names = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
  for (const cell of table.querySelectorAll("td")) {
    const text = cell.textContent.trim();
    if (!text || text === "–") cell.classList.add("blank");
    else if (names[cell.cellIndex] && cell.colSpan === 1 && !cell.querySelector(".status")) cell.dataset.column = names[cell.cellIndex];
    if (text.length > 40) cell.classList.add("long");
  }
  table.classList.add("cards");
  return table;
}

function drawTable(block) {
  const rows = block.rows.map((row) => shared[row]), columns = shared[block.columns];
  const styles = columns.map((_name, column) =>
    rows.some((row) => Array.isArray(row[column]) && row[column][0] === "number") ? { class: "number" } : {});
  return asCards(html("table", columns.includes("To do") ? { class: "findings" } : {}, block.caption && html("caption", {}, block.caption),
    html("thead", {}, html("tr", {}, columns.map((name, column) => html("th", styles[column], name)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((cell, column) => html("td", styles[column], content(cell))))))));
}

function pointsOf(coordinates) {
  const columns = coordinates.map((place) => shared[place]);
  return (columns[0] || []).map((_x, index) => columns.map((column) => column[index]));
}

function linesOf({ names, step, values }, count) {
  const bytes = atob(values);
  return shared[names].map(([name, status], number) => ({
    name, status,
    values: Array.from(bytes.slice(number * count, (number + 1) * count), (byte) => byte === "\xff" ? null : byte.charCodeAt(0) * step),
  }));
}

const BLOCKS = {
  timeline: (block) => drawTimeline(shared[block.about], shared[block.times], linesOf(block, shared[block.times].length),
    shared[block.spans], shared[block.marks], signs),
  racks: (block) => drawRacks(block, signs, (host) => content(["node", host])),
  text: (block) => html("p", {}, withCode(shared[block.text])),
  table: drawTable,
  pairs: (block) => html("dl", {}, block.rows.map((row) => shared[row]).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, content(value))))),
  plot: (block) => drawPlot(shared[block.about],
    block.series.map(([name, style, points]) => ({ name, style, points: pointsOf(points) })),
    block.band && { name: block.band[0], points: pointsOf(block.band[1]) }),
  heatmap: (block) => drawHeatmap(shared[block.about],
    shared[block.places].map(([row, column, status], index) => ({ row, column, status, value: block.values[index] })), signs),
};

const drawSections = (sections) => sections.map(([title, blocks]) =>
  html("section", {}, title && html("h2", {}, title), blocks.map((block) => BLOCKS[block.kind](block))));
