"use strict";
// The page is whole without this script, which adds searching, sorting and tooltips that work by touch.
document.documentElement.classList.add("js");

const FIRST_ROWS = 25;
const MORE_ROWS = 250;
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

function searchable(box) {
  const [search, body, count, more] = ["input", "tbody", ".count", ".more"].map((part) => box.querySelector(part));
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
  show();
  box.classList.add("ready");
}

function tooltips() {
  // The browser's own would come late, and never by touch.
  for (const row of document.querySelectorAll("li[title]")) {
    row.dataset.tip = row.title;
    row.removeAttribute("title");
  }
  for (const title of document.querySelectorAll("svg title")) {
    title.parentNode.dataset.tip = title.textContent;
    title.remove();
  }
  const tip = Object.assign(document.createElement("div"), { id: "tip", role: "tooltip", hidden: true });
  document.body.append(tip);

  function point({ target, pageX, pageY, clientY }) {
    tip.textContent = target.closest("[data-tip]")?.dataset.tip ?? "";
    tip.hidden = !tip.textContent;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(8, Math.min(pageX + 12, room))}px`;
    tip.style.top = `${clientY > tip.offsetHeight + 24 ? pageY - tip.offsetHeight - 16 : pageY + 20}px`;
  }
  document.addEventListener("pointermove", (event) => event.pointerType === "mouse" && point(event));
  document.addEventListener("pointerup", point); // a swipe ends in pointercancel instead
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".searchable").forEach(searchable);
  tooltips();
});
