// A click on a title sorts the table of results by its column, and another turns the order round.
const table = document.getElementById("results");
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator("en", { numeric: true });
const NUMBER = 0, TEXT = 1, EMPTY = 2;

function keyOf(row, column) {
  const text = row.cells[column].dataset.n ?? row.cells[column].textContent;
  const number = Number(text.replace(/^(-?)inf$/, "$1Infinity"));
  return { row, text, number, kind: text === "" ? EMPTY : Number.isNaN(number) ? TEXT : NUMBER };
}

function compare(a, b) {
  return a.kind === NUMBER ? (a.number > b.number) - (a.number < b.number) : collator.compare(a.text, b.text);
}

table.tHead.addEventListener("click", (event) => {
  const title = event.target.closest("th");
  if (!title) return;
  const sign = title.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of title.parentNode.cells) other.removeAttribute("aria-sort");
  title.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  // The sort is stable, so the last order decides among equals.
  const keys = rows.map((row) => keyOf(row, title.cellIndex));
  keys.sort((a, b) => a.kind - b.kind || sign * compare(a, b));
  const body = table.tBodies[0];
  body.textContent = "";
  keys.forEach((key, place) => body.append((rows[place] = key.row)));
  table.parentNode.scrollTop = 0;
});
