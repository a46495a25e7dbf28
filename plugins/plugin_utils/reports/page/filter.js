const rows = [...document.querySelectorAll("#matrix tr[data-verdict]")].map((element) => ({
  element,
  host: decodeURIComponent(element.querySelector("a").hash.slice(6)),
  text: element.dataset.search.toLowerCase(),
}));
const causeLinks = [...document.querySelectorAll("#causes [data-hosts]")];
const SHOWN_AT_FIRST = byId("matrix").querySelector(".filtered") ? "notable" : "all";
let causeNumber = "", mostListed = Number(byId("more").value);

// "OAM 5" is one word, or it would find every node with a 5 in a serial.
const wordsOf = (text) => (text.toLowerCase().match(/oam\s*\d+|\S+/g) || []).map((word) => word.replace(/^oam\s*(?=\d)/, "oam "));

function addCells(row) {
  if (!row.dataset.cells) return;
  row.append(byId(row.dataset.cells).content.cloneNode(true));
  delete row.dataset.cells;
}

function filter() {
  const words = wordsOf(byId("search").value), [show, group] = [byId("show").value, byId("group").value];
  const cause = causeLinks[causeNumber - 1]?.dataset, hosts = cause && new Set(JSON.parse(cause.hosts));
  const groupsShown = new Set();
  let count = 0;
  for (const { element, host, text } of rows) {
    const fits = words.every((word) => text.includes(word)) && (!hosts || hosts.has(host))
      && (!group || element.parentNode.dataset.group === group)
      && (show === "all" || show in element.dataset || element.dataset.verdict === show);
    count += fits;
    const listed = fits && count <= mostListed;
    element.classList.toggle("filtered", !listed);
    if (!listed) continue;
    groupsShown.add(element.parentNode);
    addCells(element);
  }
  // With no narrower question, a group without findings keeps its summary row.
  const cut = count > mostListed, overview = !words.length && !cause && !group && show === "notable" && !cut;
  for (const body of byId("matrix").tBodies) body.classList.toggle("filtered", !overview && !groupsShown.has(body));
  byId("shown").textContent = `${count} of ${rows.length} nodes${cause ? `: ${cause.label}` : ""}${cut ? `; the first ${mostListed} are listed` : ""}`;
  byId("more").hidden = !cut;
  byId("clear").hidden = count === rows.length;
}

// The filter as it stands in the address.
function filterQuery() {
  const show = byId("show").value, asked = { q: byId("search").value, group: byId("group").value, cause: causeNumber };
  const usual = Object.values(asked).some(Boolean) ? "all" : SHOWN_AT_FIRST;
  return new URLSearchParams(Object.entries({ ...asked, show: show === usual ? "" : show }).filter(([, value]) => value));
}

function setFilter(query) {
  const choose = (select, value, usual) => select.value = [...select.options].some((option) => option.value === value) ? value : usual;
  byId("search").value = query.get("q") || "";
  causeNumber = query.get("cause") || "";
  choose(byId("group"), query.get("group"), "");
  choose(byId("show"), query.get("show"), byId("search").value || causeNumber || byId("group").value ? "all" : SHOWN_AT_FIRST);
  filter();
}

const checkOf = (cell) => byId("matrix").tHead.rows[1].cells[cell.cellIndex].textContent.trim();

causeLinks.forEach((link, index) => link.hash = `#nodes?cause=${index + 1}`);
for (const link of document.querySelectorAll("[data-show]")) link.hash = `#nodes?show=${link.dataset.show}`;
byId("filters").hidden = false;
addEventListener("beforeprint", () => rows.forEach(({ element }) => addCells(element)));
byId("more").addEventListener("click", () => {
  mostListed *= 2;
  filter();
});
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("matrix").addEventListener("mouseover", ({ target }) => {
  if (target.matches("tbody td[class]") && target.className) target.title = `${checkOf(target)}: ${target.className.replace("_", " ")}`;
});
