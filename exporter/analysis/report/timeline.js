// Zooming widens the lanes, so that panning is the browser's own scrolling.
const CLOSEST_ZOOM = 64;

function zoomable(timeline) {
  const [scroller, lanes, ticks] = [".scroller", ".lanes", ".ticks"].map((part) => timeline.querySelector(part));
  const span = Number(timeline.dataset.span);
  const texts = JSON.parse(timeline.dataset.texts);
  let zoom = 1;

  function drawTicks() {
    const least = (110 * span) / lanes.offsetWidth;
    const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const scale = Math.min(3, Math.floor(Math.log10(span) / 3));
    ticks.replaceChildren();
    for (let at = 0; at < span - least / 2; at += step) {
      const tick = ticks.appendChild(document.createElement("span"));
      tick.textContent = at && `${at / 1000 ** scale} ${["ns", "us", "ms", "s"][scale]}`;
      tick.style.left = `${(100 * at) / span}%`;
    }
  }

  function zoomBy(factor, x = scroller.clientWidth / 2) {
    const place = (scroller.scrollLeft + x) / lanes.offsetWidth;
    zoom = Math.max(1, Math.min(CLOSEST_ZOOM, zoom * factor));
    lanes.style.width = `${100 * zoom}%`;
    scroller.scrollLeft = place * lanes.offsetWidth - x;
    drawTicks();
  }

  function describe([start, length, ops, busy, name, cause, phase]) {
    const what = ops > 1 ? `${exact(ops)} ops, ${exact(busy, "ns")} in all. The longest is ${texts[name]}` : texts[name];
    return `${what}\n${exact(length, "ns")}, from ${exact(start, "ns")}\n${texts[cause]}, ${texts[phase]}`;
  }

  for (const lane of lanes.querySelectorAll(".lane")) {
    const marks = JSON.parse(lane.dataset.marks);
    let current = -1;
    lane.tipAt = (x) => {
      const pixel = span / lane.offsetWidth;
      const at = (x - lane.getBoundingClientRect().left) * pixel;
      const distance = ([start, length]) => Math.max(0, start - at, at - start - length);
      const near = marks.filter((mark) => distance(mark) < 6 * pixel);
      near.sort((a, b) => distance(a) - distance(b) || a[1] - b[1]);
      return near[0] && describe(near[0]);
    };
    lane.tabIndex = 0;
    lane.addEventListener("blur", () => current >= 0 && showTip(null));
    lane.addEventListener("keydown", (event) => {
      const way = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (!way || event.altKey) return;
      event.preventDefault();
      current = Math.max(0, Math.min(marks.length - 1, current + way));
      const x = (marks[current][0] / span) * lane.offsetWidth;
      scroller.scrollLeft = x - scroller.clientWidth / 2;
      const box = lane.getBoundingClientRect();
      showTip(describe(marks[current]), box.left + x, box.top + 16);
    });
  }
  for (const button of timeline.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoomBy(button.dataset.zoom === "in" ? 2 : 0.5));
  }
  const pointer = (event) => event.clientX - scroller.getBoundingClientRect().left;
  scroller.addEventListener("dblclick", (event) => zoomBy(2, pointer(event)));
  scroller.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // a pinch on a trackpad counts as that too
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8, pointer(event));
  });
  drawTicks();
}

document.addEventListener("DOMContentLoaded", () => document.querySelectorAll(".timeline").forEach(zoomable));
