// Searching and sorting long tables.
const FIRST_ROWS = 25;
const MORE_ROWS = 250;
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

async function searchable(box) {
  const [search, body, count, more] = ["input", "tbody", ".count", ".more"].map((part) => box.querySelector(part));
  if (body.dataset.more) body.insertAdjacentHTML("beforeend", await unpacked(body.dataset.more));
  const heads = [...box.querySelectorAll("th")];
  const textOf = (row) => [...row.cells].filter((cell) => !cell.dataset.n).map((cell) => cell.textContent).join("\n");
  const rows = [...body.children].map((row) => ({ row, text: textOf(row).toLowerCase() }));
  let limit = FIRST_ROWS;

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter(({ text }) => words.every((word) => text.includes(word)));
    const shown = found.slice(0, limit).map(({ row }) => row);
    body.replaceChildren(...shown);
    const [some, all] = [shown, found].map((list) => list.length.toLocaleString("en"));
    count.textContent = found.length ? `Showing ${some} of ${all}.` : "Nothing matches.";
    more.hidden = shown.length === found.length;
  }

  function sortBy(head, column) {
    const isNumber = head.classList.contains("n");
    const descends = head.ariaSort ? head.ariaSort === "ascending" : isNumber;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = descends ? "descending" : "ascending";
    for (const entry of rows) entry.key = entry.row.cells[column].dataset.n ?? entry.row.cells[column].textContent;
    const compare = isNumber ? (a, b) => a - b : inNaturalOrder;
    // Unknown values go last either way.
    rows.sort((a, b) => !a.key - !b.key || compare(a.key, b.key) * (descends ? -1 : 1));
    show();
  }

  search.addEventListener("input", () => { limit = FIRST_ROWS; show(); });
  more.addEventListener("click", () => { limit += MORE_ROWS; show(); });
  heads.forEach((head, column) => head.addEventListener("click", () => sortBy(head, column)));
  addEventListener("pageshow", () => setTimeout(show)); // after Back, the browser fills the box again without an event
  show();
  box.classList.add("ready");
}

document.addEventListener("DOMContentLoaded", () => document.querySelectorAll(".searchable").forEach(searchable));
