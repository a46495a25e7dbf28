// The address holds the view: #SECTION?q=&show=&group=&cause=&open= or #node/HOST?check=&at=&open=.
// The history's entry holds what a link should not carry: how far the page was scrolled, and which link had the focus.
const FLEET_TITLE = document.title;
let lastShown = 0, pendingNote = 0;

function address() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  let host = path.startsWith("node/") ? path.slice(5) : null;
  try {
    host &&= decodeURIComponent(host);
  } catch {
    // It then names no node, which show() reports.
  }
  return { path, host, query: new URLSearchParams(query) };
}

const joined = (path, query) => `#${path}${String(query) && `?${String(query).replaceAll("%2C", ",").replaceAll("%3A", ":")}`}`;
const linksTo = (href) => [...document.links].filter((link) => link.getAttribute("href") === href);

function notePlace(link = document.activeElement) {
  clearTimeout(pendingNote);
  const href = link?.getAttribute("href");
  history.replaceState({ y: scrollY, link: href ? [href, linksTo(href).indexOf(link)] : history.state?.link }, "");
}

function noteOpenDetails() {
  const { path, query } = address();
  const open = [...document.querySelectorAll("main:not([hidden]) details[data-key][open]")].map((details) => details.dataset.key);
  const [label, output] = (query.get("at") || "").split(".");
  if (!open.includes(label) || (output && !open.includes(`${label}.${output}`))) query.delete("at");
  query.set("open", open.join(","));
  if (!open.length) query.delete("open");
  history.replaceState(history.state, "", joined(path, query));
}

function noteFilter() {
  const query = filterQuery(), open = address().query.get("open");
  if (open) query.set("open", open);
  history.replaceState(history.state, "", joined("nodes", query));
}

// Each of these two returns where a first visit starts: what comes to the top, and what gets the focus.
function showFleet(path, host, query, open) {
  setFilter(query);
  for (const details of document.querySelectorAll("#fleet details[data-key]")) details.open = open.includes(details.dataset.key);
  byId("no-node").textContent = host === null ? "" : plain(`This report has no node named ${host}.`);
  document.title = FLEET_TITLE;
  if (host !== null) return { focus: byId("no-node") };
  const section = byId(path)?.closest("#fleet > *");
  return { top: path !== "summary" && section, focus: section?.querySelector("h1, h2") };
}

async function showNode(position, query, open, turn) {
  const at = query.get("at") || "", { article, loaded } = drawNode(position, { at, open });
  byId("node").append(article);
  document.title = plain(`${nodes[position].host} ${nodes[position].verdict} · ${FLEET_TITLE}`);
  const row = [...article.querySelectorAll("td:nth-child(2) code")].find((code) => code.textContent === query.get("check"))?.closest("tr");
  row?.classList.add("target");
  await loaded;
  return citedIn(article, at) || { top: row, focus: row || article.querySelector(`.turn [rel="${turn}"]`) || article.querySelector("h1") };
}

async function show(turn = "") {
  clearTimeout(pendingNote);
  const { path, host, query } = address(), position = positions.get(host), onNode = position !== undefined;
  const visited = history.state, open = (query.get("open") || "").split(","), own = ++lastShown;
  byId("fleet").hidden = onNode;
  byId("node").hidden = !onNode;
  byId("node").replaceChildren();
  const start = onNode ? await showNode(position, query, open, turn) : showFleet(path, host, query, open);
  if (own !== lastShown) return;
  if (visited) scrollTo(0, visited.y);
  else if (start.top) start.top.scrollIntoView();
  else scrollTo(0, 0);
  const focus = (visited?.link && linksTo(visited.link[0])[visited.link[1]]) || start.focus;
  if (focus?.tabIndex < 0) focus.tabIndex = -1;
  focus?.focus({ preventScroll: true });
}

function follow(link, hash) {
  notePlace(link);
  // A link to a section of the fleet keeps the filter.
  const keeps = !hash.startsWith("#node/") && !hash.includes("?");
  history.pushState(null, "", keeps ? joined(hash.slice(1), filterQuery()) : hash);
  show(link.rel);
}

function onClick(event) {
  const link = event.target.closest('a[href^="#"], a[data-show], a[data-hosts]'), cell = event.target.closest("#matrix tr[data-verdict] td");
  if (event.target.closest("details[data-key] > summary")) setTimeout(noteOpenDetails);
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link) {
    event.preventDefault();
    follow(link, link.hash);
  } else if (cell) {
    const own = cell.parentNode.querySelector("a");
    follow(own, `${own.hash}?check=${encodeURIComponent(checkOf(cell))}`);
  }
}

byId("measurements").append(...drawSections(fleetSections));
document.querySelectorAll("#fleet table.plain").forEach(asCards);
document.querySelector('nav a[href="#measurements"]').hidden = !fleetSections.length;
byId("filters").addEventListener("input", (event) => {
  // A search for a healthy node's serial must find it, whatever the list started with.
  if (event.target.id === "search" && byId("show").value === "notable") byId("show").value = "all";
  filter();
  noteFilter();
});
byId("clear").addEventListener("click", () => {
  setFilter(new URLSearchParams("show=all"));
  noteFilter();
  byId("show").focus();
});
byId("print").hidden = false;
byId("print").addEventListener("click", () => print());
document.addEventListener("click", onClick);
history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(pendingNote);
  pendingNote = setTimeout(notePlace, 150);
});
addEventListener("beforeunload", () => notePlace());
addEventListener("popstate", () => show());
addEventListener("beforeprint", prepareForPaper);
show();
