const MOST_HEADING_CHARACTERS = 240;
const fileLink = (path, text) => html("a", { href: path.split("/").map(encodeURIComponent).join("/") }, text);

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A launcher's command runs to pages, and all of them begin alike. The nodes and the program tell them apart.
function inShort(heading) {
  if (heading.length <= MOST_HEADING_CHARACTERS) return heading;
  const telling = heading.match(/(?<=-H |--nodelist=)[^\s-]\S*|\bib_\w+ -d \S+|\b\w+_perf -[^']{0,60}|\[exit status \S+$/g) || [];
  return telling.length > 1 ? [...new Set(telling)].join(" … ") : `${heading.slice(0, 150)} … ${heading.slice(-80)}`;
}

function drawText(count, stretches, marks) {
  const pre = html("pre", { tabindex: 0 });
  let next = 0;
  const gapUpTo = (line) => line > next && fill(pre, {}, [html("span", { class: "aside" }, `[${line - next} lines are left out]\n`)]);
  for (const [first, text] of stretches) {
    gapUpTo(first);
    const lines = text.split("\n");
    const drawn = (line, number) => marks.includes(`${number}`) ? html("mark", { tabindex: -1 }, line)
      : marks.includes(`-${number}`) ? html("span", { class: "start" }, line) : line;
    fill(pre, {}, marks.length ? lines.map((line, index) => [drawn(line, first + index), "\n"]) : [text || "(no output)", "\n"]);
    next = first + lines.length;
  }
  gapUpTo(count);
  pre.normalize();
  return pre;
}

// `at` is a label, an output's number and the numbers of the lines to mark, as in E1.24.282. E1.24.-282 only scrolls there.
function drawOutput(label, [number, heading, count, stretches], at, open) {
  const key = `${label}.${number}`, [atLabel, atNumber, ...lines] = at.split("."), cited = key === `${atLabel}.${atNumber}`;
  const short = inShort(heading), element = html("details", { "data-key": key }, html("summary", { class: "code" }, short));
  const build = () => element.childElementCount > 1 || fill(element, {}, [
    cited && html("p", { class: "aside" }, /^\d/.test(lines) ? "What decided the finding is marked." : "The finding rests on this. No single line of it can be named."),
    drawText(count, stretches, cited ? lines : []),
    short !== heading && html("details", {}, html("summary", { class: "aside" }, "The whole command"), html("p", { class: "code" }, heading))]);
  element.addEventListener("toggle", build);
  element.open = cited || open;
  if (element.open) build();
  return element;
}

// `loaded` is settled once what the address asks for is on the page.
function drawEvidence([name, path, damage, endings, packed = null, whole = false, head = null], index, at, open) {
  const label = `E${index + 1}`, stem = path.replace(/\.json$/, "");
  const files = endings.map((ending) => fileLink(stem + ending, ending.startsWith(".txt") ? "Raw text" : ending.slice(1)));
  const lacking = endings.some((ending) => ending.startsWith(".txt")) && !whole && (packed ? "This report holds only part of the raw text. " : "This report does not hold the raw text. ");
  const element = html("details", { class: "evidence", "data-key": label },
    html("summary", {}, html("b", {}, `${label} `), name, " ", html("span", { class: "aside code" }, path), damage && html("b", {}, ` Damaged: ${damage}`)),
    head && html("p", {}, "The head node holds the output of all runs of this test: ", content(["evidence", head[1], "", head[0]])),
    html("p", { class: "files" }, html("span", { class: "aside" }, lacking, "Only where the folder runs/ lies beside this report: "), fileLink(path, "Facts"), files));
  let loading = null;
  const load = () => loading ??= packed && unpack(packed).then((outputs) => element.lastChild.before(
    ...outputs.map((output) => drawOutput(label, output, at, outputs.length === 1 || open.includes(`${label}.${output[0]}`)))));
  element.addEventListener("toggle", load);
  element.open = at.split(".")[0] === label || open.includes(label);
  return { element, loaded: element.open && load() };
}

// Scrolls the cited output to its mark, and returns what should get the focus.
function citedIn(article, at) {
  const [label, number] = at.split("."), byKey = (key) => article.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const element = byKey(`${label}.${number}`) || byKey(label), mark = element?.querySelector("mark");
  const line = mark || element?.querySelector(".start");
  if (line) line.parentNode.scrollTop = line.offsetTop - line.parentNode.clientHeight / (mark ? 2 : 8);
  return element && { top: element, focus: mark || element.firstChild };
}
