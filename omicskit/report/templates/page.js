const isPhone = matchMedia("screen and (max-width: 600px)").matches;
for (const script of document.querySelectorAll('figure > script[type="application/json"]')) {
  const actions = { source: false, compiled: false, editor: false };
  const container = script.parentElement.querySelector(".omicskit-chart > div");
  const { wide, narrow = wide } = JSON.parse(script.textContent);
  vegaEmbed(container, isPhone ? narrow : wide, { actions, renderer: "svg" });
}

// A cell such as "1,200", "< 1e-4" or "12 (40%)" sorts by its leading number.
const parseNumber = (text) => parseFloat(text.replace(/^[<>≤≥]\s*|,/g, ""));

function compareCells(left, right) {
  const difference = parseNumber(left) - parseNumber(right);
  return difference || left.localeCompare(right, "en", { numeric: true });
}

function sortRows(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const body = header.closest("table").tBodies[0];
  const getText = (row) => row.cells[header.cellIndex].textContent.trim();
  const rows = [...body.rows].sort((left, right) => {
    const [first, second] = [getText(left), getText(right)];
    return first && second ? sign * compareCells(first, second) : !first - !second;
  });
  body.append(...rows);
  for (const cell of header.parentElement.cells) cell.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const header of document.querySelectorAll("thead th")) {
  header.tabIndex = 0;
  header.addEventListener("click", () => sortRows(header));
  header.addEventListener("keydown", (event) => event.key === "Enter" && sortRows(header));
}

// A number such as 1e-05 must not wrap at its hyphen.
for (const cell of document.querySelectorAll("td")) {
  if (!Number.isNaN(Number(cell.textContent))) cell.style.whiteSpace = "nowrap";
}

function markCurrentSection() {
  const links = [...document.querySelectorAll("nav a")];
  const isReached = (link) => document.querySelector(link.hash).getBoundingClientRect().top < 150;
  const current = links.findLast(isReached) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "location" : null;
}
addEventListener("scroll", markCurrentSection, { passive: true });
markCurrentSection();
