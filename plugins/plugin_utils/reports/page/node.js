const MOST_PRINTED_NODES = 40;

// The fleet's pages have the node's history already, and what passed would fill three more sheets for each node.
function isWorthPaper(section) {
  const title = section.querySelector("h2")?.textContent;
  return !title || title === "GPUs" || (title !== "Attempts" && section.querySelector(".status:not(.pass), .mark"));
}

// `loaded` is settled once the evidence that `at` and `open` name is on the page.
function drawNode(position, { at = "", open = [], brief = false } = {}) {
  const node = nodes[position], [before, after] = [nodes[position - 1], nodes[position + 1]];
  const evidence = brief ? [] : node.evidence.map((piece, index) => drawEvidence(piece, index, at, open));
  const article = html("article", {},
    html("div", { class: "headline" },
      html("h1", { class: node.verdict }, html("i", { "aria-hidden": true }, signs[node.verdict]), `${node.host} ${node.verdict}`),
      html("nav", { class: "turn", "aria-label": "Nodes" }, html("a", { href: "#nodes" }, "All nodes"),
        before && html("a", { href: addressOf(before.host), rel: "prev" }, `← ${before.host}`),
        after && html("a", { href: addressOf(after.host), rel: "next" }, `${after.host} →`))),
    node.bundle && !brief && html("p", { class: "aside" }, "The vendor bundle is a separate file, ", fileLink(node.bundle, node.bundle), ". The link works only where it lies beside this report."),
    brief && html("p", { class: "aside" }, "Its history is printed above. What it passed, and the raw evidence, are in report.html."),
    drawSections(node.sections).filter((section) => !brief || isWorthPaper(section)));
  for (const link of article.querySelectorAll('[data-evidence][href=""]')) {
    link.href = addressOf(node.host, `at=${link.dataset.evidence}`);
    if (brief) link.replaceWith(html("span", { class: "aside code" }, node.evidence[link.textContent.slice(1) - 1][1]));
  }
  if (evidence.length) article.append(html("section", {}, html("h2", {}, "Evidence"), evidence.map(({ element }) => element)));
  return { article, loaded: Promise.all(evidence.map(({ loaded }) => loaded)) };
}

// Paper has no filter and no links: it gets every row, and the pages of the nodes that are in question.
function prepareForPaper() {
  if (byId("fleet").hidden) return;
  const folded = [...document.querySelectorAll("#fleet details.on-paper:not([open])")];
  const wanted = ["rejected", "incomplete"].flatMap((verdict) => nodes.filter((node) => node.verdict === verdict));
  const pages = wanted.slice(0, MOST_PRINTED_NODES).map((node) => drawNode(positions.get(node.host), { brief: true }).article);
  const left = wanted.slice(MOST_PRINTED_NODES).map((node) => node.host);
  if (left.length) {
    pages.at(-1).append(html("p", { class: "notice" }, `These ${left.length} nodes were not accepted either, and have no page here: ${left.join(", ")}. `,
      "Their statuses, histories and serials are above. For their findings in full, print each from its page in report.html."));
  }
  for (const details of folded) details.open = true;
  byId("appendix").replaceChildren(...pages);
  addEventListener("afterprint", () => {
    for (const details of folded) details.open = false;
    byId("appendix").replaceChildren();
  }, { once: true });
}
