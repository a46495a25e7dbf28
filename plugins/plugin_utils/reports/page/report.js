const MOST_PRINTED_NODES = 40;
const byId = (id) => document.getElementById(id);
const { signs, shared, nodes, sections: fleetSections } = JSON.parse(byId("data").textContent);
const positions = new Map(nodes.map((node, position) => [node.host, position]));
const addressOf = (host) => `#node/${encodeURIComponent(host)}`;
const fileLink = (path, text) => html("a", { href: path.split("/").map(encodeURIComponent).join("/") }, text);
const badge = (name) => html("span", { class: `status ${name}` }, html("i", { "aria-hidden": true }, signs[name]), name.replace("_", " "));

function content(cell) {
  if (cell === null) return html("span", { class: "aside", title: "not on record" }, "–");
  if (!Array.isArray(cell)) return cell;
  const [kind, text] = cell;
  if (kind === "status") return badge(text);
  if (kind === "code") return html("code", {}, text);
  if (kind === "aside") return html("span", { class: "aside" }, text);
  if (kind === "node" && positions.has(text)) return html("a", { href: addressOf(text) }, text);
  if (kind === "evidence") return html("a", { href: "#", "data-evidence": text }, text);
  return text;
}

function drawTable(block) {
  const rows = block.rows.map((row) => shared[row]), columns = shared[block.columns];
  const styles = columns.map((_name, column) =>
    rows.some((row) => Array.isArray(row[column]) && row[column][0] === "number") ? { class: "number" } : {});
  return html("table", {}, block.caption && html("caption", {}, block.caption),
    html("thead", {}, html("tr", {}, columns.map((name, column) => html("th", styles[column], name)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((cell, column) => html("td", styles[column], content(cell)))))));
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
  text: (block) => html("p", {}, shared[block.text]),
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

async function drawRawText(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  const parts = text.split(/^===== /m).filter(Boolean);
  return parts.map((part) => {
    const end = part.indexOf("\n");
    return html("details", parts.length === 1 ? { open: "" } : {},
      html("summary", { class: "code" }, part.slice(0, end)), html("pre", {}, part.slice(end + 1).trimEnd() || "(no output)"));
  });
}

function drawEvidence([name, path, damage, packed, endings], index) {
  const stem = path.replace(/\.json$/, "");
  const files = endings.map((ending) => fileLink(stem + ending, ending === ".txt" ? "Raw text" : ending.slice(1)));
  const note = !packed && endings.includes(".txt") && "The raw text is not in this file. The links work beside the runs folder.";
  const element = html("details", { class: "evidence", "data-label": `E${index + 1}` },
    html("summary", {}, html("b", {}, `E${index + 1} `), name, " ", html("span", { class: "aside code" }, path), damage && html("b", {}, ` Damaged: ${damage}`)),
    html("p", {}, fileLink(path, "Facts"), files, html("span", { class: "aside" }, note)));
  if (packed) element.addEventListener("toggle", async () => element.append(...await drawRawText(packed)), { once: true });
  return element;
}

function drawNode(position, brief = false) {
  const node = nodes[position], [before, after] = [nodes[position - 1], nodes[position + 1]];
  return html("article", {},
    html("div", { class: "headline" },
      html("h1", { class: node.verdict }, html("i", { "aria-hidden": true }, signs[node.verdict]), `${node.host} ${node.verdict}`),
      html("div", { class: "turn" }, node.bundle && fileLink(node.bundle, "Vendor bundle"), html("a", { href: "#nodes" }, "All nodes"),
        before && html("a", { href: addressOf(before.host) }, `← ${before.host}`),
        after && html("a", { href: addressOf(after.host) }, `${after.host} →`))),
    drawSections(node.sections.filter(([title]) => !brief || title !== "Checks passed")),
    html("section", {}, html("h2", {}, "Evidence"), node.evidence.map(drawEvidence)));
}

function hostInAddress() {
  try {
    return location.hash.startsWith("#node/") ? decodeURIComponent(location.hash.slice(6)) : null;
  } catch {
    return null;
  }
}

let wantedCheck = null;
function route() {
  const position = positions.get(hostInAddress()), onNode = position !== undefined;
  byId("fleet").hidden = onNode;
  byId("node").hidden = !onNode;
  byId("node").replaceChildren(...(onNode ? [drawNode(position)] : []));
  if (!onNode) return byId(location.hash.slice(1))?.scrollIntoView();
  scrollTo(0, 0);
  const cell = [...byId("node").querySelectorAll("td:nth-child(2) code")].find((code) => code.textContent === wantedCheck);
  cell?.closest("tr").classList.add("target");
  cell?.scrollIntoView({ block: "center" });
  wantedCheck = null;
}

const rows = [...document.querySelectorAll("#matrix tr[data-verdict]")].map((element) => ({
  element,
  host: decodeURIComponent(element.querySelector("a").hash.slice(6)),
  text: element.dataset.search.toLowerCase(),
}));
let cause = null;

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [show, group] = [byId("show").value, byId("group").value];
  const groupsShown = new Set();
  let count = 0;
  for (const { element, host, text } of rows) {
    const fits = words.every((word) => text.includes(word)) && (!cause || cause.hosts.has(host))
      && (!group || element.parentNode.dataset.group === group)
      && (!show || (show === "notable" ? "notable" in element.dataset : element.dataset.verdict === show));
    element.classList.toggle("filtered", !fits);
    if (fits) groupsShown.add(element.parentNode);
    count += fits;
  }
  // With no narrower question, a group without findings keeps its summary row.
  const overview = !words.length && !cause && !group && show === "notable";
  for (const body of byId("matrix").tBodies) body.classList.toggle("filtered", !overview && !groupsShown.has(body));
  byId("shown").textContent = `${count} of ${rows.length} nodes${cause ? `: ${cause.label}` : ""}`;
  byId("clear").hidden = count === rows.length;
}

function setFilter(show, newCause = null) {
  byId("filters").reset();
  byId("show").value = show;
  cause = newCause;
  filter();
}

function onClick(event) {
  const link = event.target.closest("a"), cell = event.target.closest("#matrix tr[data-verdict] td");
  if (link?.dataset.show) setFilter(link.dataset.show);
  if (link?.dataset.hosts) setFilter("", { hosts: new Set(JSON.parse(link.dataset.hosts)), label: link.dataset.label });
  if (link?.dataset.evidence) {
    event.preventDefault();
    const evidence = link.closest("article").querySelector(`[data-label="${link.dataset.evidence}"]`);
    evidence.open = true;
    evidence.scrollIntoView();
  }
  if (cell) {
    wantedCheck = checkOf(cell);
    location.hash = cell.parentNode.querySelector("a").hash;
  }
}

const checkOf = (cell) => byId("matrix").tHead.rows[1].cells[cell.cellIndex].textContent.trim();

// Paper has no filter and no links: it gets every row, and the pages of the nodes that are in question.
function prepareForPaper() {
  byId("register").querySelector("details").open = true;
  const order = ["rejected", "incomplete"];
  const wanted = order.flatMap((verdict) => nodes.filter((node) => node.verdict === verdict));
  const left = wanted.length - MOST_PRINTED_NODES;
  const pages = wanted.slice(0, MOST_PRINTED_NODES).map((node) => drawNode(positions.get(node.host), true));
  if (left > 0) pages.at(-1).append(html("p", { class: "notice" }, `${left} more nodes were not accepted. Print each from its page in report.html.`));
  byId("appendix").replaceChildren(...pages);
}

byId("measurements").append(...drawSections(fleetSections));
document.querySelector('nav a[href="#measurements"]').hidden = !fleetSections.length;
byId("filters").hidden = byId("print").hidden = false;
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", (event) => {
  // A search for a healthy node's serial must find it, whatever the list started with.
  if (event.target.id === "search" && byId("show").value === "notable") byId("show").value = "";
  filter();
});
byId("clear").addEventListener("click", () => setFilter(""));
byId("print").addEventListener("click", () => print());
byId("matrix").addEventListener("mouseover", ({ target }) => {
  if (target.matches("tbody td[class]") && target.className) target.title = `${checkOf(target)}: ${target.className.replace("_", " ")}`;
});
document.addEventListener("click", onClick);
addEventListener("hashchange", route);
addEventListener("beforeprint", prepareForPaper);
addEventListener("afterprint", () => byId("appendix").replaceChildren());
setFilter(byId("matrix").querySelector(".filtered") ? "notable" : "");
route();
