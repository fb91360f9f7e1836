// Tooltips, by mouse, touch and keyboard. The browser's own would come late, and only by mouse.
const tip = Object.assign(document.createElement("div"), { id: "tip", role: "tooltip", hidden: true });
const exact = (number, unit = "") => `${Math.round(number).toLocaleString("en")} ${unit}`.trim();
const GROUPS = { ".bars": "li", ".plot": ".target", ".flame": ".frame", tbody: "tr" };

function showTip(text, x, y) {
  tip.textContent = text ?? "";
  tip.hidden = !text;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(x + 12, room))}px`;
  tip.style.top = `${scrollY + (y > tip.offsetHeight + 24 ? y - tip.offsetHeight - 16 : y + 20)}px`;
}

function rowTip(row) {
  const heads = row.closest("table").querySelectorAll("th");
  const figures = [...row.cells].filter((cell) => cell.matches(".n")).map((cell) => {
    const { textContent: title, dataset: { unit } } = heads[cell.cellIndex];
    const number = Number(cell.dataset.n);
    return `${title}: ${unit === "%" ? `${+(100 * number).toPrecision(6)}%` : exact(number, unit)}`;
  });
  return [row.cells[0].textContent, ...figures].join("\n");
}

function tipAt(target, x) {
  const [row, lane] = ["tbody tr", ".lane"].map((part) => target.closest(part));
  return row ? rowTip(row) : lane ? lane.tipAt(x) : target.closest("[data-tip]")?.dataset.tip;
}

function stepThrough(group, part) {
  // A chart is one stop of the Tab key, and the arrows move within it.
  let current;
  function moveTo(item) {
    current?.classList.remove("current");
    (current = item)?.classList.add("current");
    current?.scrollIntoView({ block: "nearest" });
    const box = current?.getBoundingClientRect();
    showTip(current && tipAt(current), box?.left, box?.top);
  }
  group.tabIndex = 0;
  group.addEventListener("blur", () => current && moveTo(null));
  group.addEventListener("keydown", (event) => {
    const way = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (!way || event.altKey) return;
    event.preventDefault();
    const items = [...group.querySelectorAll(part)];
    moveTo(items[Math.max(0, items.indexOf(current) + way)] ?? current);
  });
}

document.addEventListener("DOMContentLoaded", () => {
  for (const item of document.querySelectorAll("[title]")) {
    item.dataset.tip = item.title;
    item.removeAttribute("title");
  }
  for (const title of document.querySelectorAll("svg title")) {
    title.parentNode.dataset.tip = title.textContent;
    title.remove();
  }
  tip.ariaLive = "polite";
  document.body.append(tip);
  const point = ({ target, clientX, clientY }) => showTip(tipAt(target, clientX), clientX, clientY);
  document.addEventListener("pointermove", (event) => event.pointerType === "mouse" && point(event));
  document.addEventListener("pointerup", point); // a swipe ends in pointercancel instead
  document.addEventListener("keydown", ({ key }) => key === "Escape" && (tip.hidden = true));
  for (const [group, part] of Object.entries(GROUPS)) {
    for (const one of document.querySelectorAll(group)) stepThrough(one, part);
  }
});
