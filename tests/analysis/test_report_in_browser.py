"""Reports, opened in headless Chromium at a phone's width."""

import re

import pytest
from playwright.sync_api import sync_playwright

import exporter
from tests.support import data
from tests.support.lakes import cli, rows

pytestmark = pytest.mark.slow
WIDTH = 390


@pytest.fixture(scope="module")
def browser(tool):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=quiet)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report, and check what must hold for any."""
    trouble = []

    def open_report(lake, *flags, width=WIDTH, **options):
        file = tmp_path / "report.html"
        cli("report", lake, "-o", file, *flags)
        assert file.stat().st_size < 1_000_000
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))
        page.goto(file.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_function("!document.querySelector('.searchable:not(.ready)')")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    assert trouble == []


@pytest.fixture
def many_ops(lake_of, lake):
    """Op N takes N microseconds, so that the order of the texts differs from that of the numbers."""
    lake_of(*[data.stats([data.node(f"net/op{n}", 0, n, op="Rare" if n == 7 else "Op") for n in range(1, 1201)])] * 2)
    return lake


def first_column(page):
    return page.locator("tbody td:first-child").all_inner_texts()


def test_every_op_can_be_found_and_sorted(show, many_ops):
    page = show(many_ops)
    assert first_column(page) == [f"net/op{n}" for n in range(1200, 1175, -1)]
    assert page.locator(".count").inner_text() == "Showing 25 of 1,200."
    page.get_by_text("Show more").click()
    assert len(first_column(page)) == 275

    search = page.get_by_label("Search ops")
    search.fill("RARE net/")
    assert first_column(page) == ["net/op7"]
    assert page.get_by_text("Show more").is_hidden()
    search.fill("(.*")
    assert page.locator(".count").inner_text() == "Nothing matches."

    search.fill("op100")
    thousands = [f"net/op{n}" for n in range(1000, 1010)]
    page.get_by_role("button", name="Total").click()
    assert first_column(page) == [*reversed(thousands), "net/op100"]
    page.get_by_role("button", name="Total").click()
    assert first_column(page) == ["net/op100", *thousands]
    search.fill("")
    page.locator("th button").first.press("Enter")
    assert first_column(page)[:11] == [f"net/op{n}" for n in range(1, 12)]


def test_a_swipe_on_a_chart_scrolls_and_a_tap_reaches_a_thin_bar(show, cases_lake):
    page = show(cases_lake, "--run=jax_faults", has_touch=True, is_mobile=True)
    touch = page.context.new_cdp_session(page)
    for chart in ("#steps .plot > svg", "#ops .bars"):
        page.locator(chart).evaluate("chart => chart.scrollIntoView({block: 'center'})")
        before, box = page.evaluate("scrollY"), page.locator(chart).bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
        for moved in range(20, 220, 20):
            touch.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y - moved}]})
        page.wait_for_function("before => scrollY > before + 100", arg=before)
        touch.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
        assert page.locator("#tip").is_hidden()

    page.locator("#steps .target").nth(1).tap(position={"x": 3, "y": 3})  # far above that step's bar
    ((wall_ns,),) = rows(cases_lake, "SELECT wall_ns FROM step_summary WHERE run = 'jax_faults' AND step = 1")
    assert page.locator("#tip").inner_text().startswith(f"Step 1: {wall_ns:,} ns")
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH


def test_without_scripts_all_but_the_controls_show(show, cases_lake):
    page = show(cases_lake, "--run=jax_faults", java_script_enabled=False)
    assert page.locator(".headline").inner_text().startswith("A step takes 13.4 ms")
    assert page.locator(".findings li").first.inner_text().startswith("Compiling.")
    for card in page.locator(".card:not(#all-ops)").all():
        assert card.locator(".strip rect:visible, .plot rect:not(.target):visible, .lane path:visible").count() > 0
    assert page.locator("tbody tr:visible").count() == page.locator("tbody tr").count() > 25
    assert page.get_by_label("Search ops").is_hidden()


def test_a_history_of_200_runs(show, lake):
    for night in range(200):
        with exporter.Writer(lake, f"night-{199 - night}", labels={"commit": f"c{night}"}) as writer:
            for step in range(5):
                start, sort = night * 86_400_000_000 + step * 1000, 300 if night >= 120 else 100
                writer.add(data.stats([data.node("dense", start, 100), data.node("sort", start + 100, sort)]), step)
    page = show(lake)
    headline = "From night-79 on, a step takes 400 us instead of 200 us: 2.00 times as long."
    assert page.locator(".headline").inner_text() == headline
    assert "commit went from c119 to c120" in page.locator(".verdict").inner_text()
    assert page.locator("#change-1 .name").all_inner_texts() == ["sort"]
    assert page.locator("#trend .target").count() == 200
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    page.get_by_text("Show more").click()
    assert first_column(page) == [f"night-{n}" for n in range(200)]
    page.get_by_label("Search runs").fill("commit=c120")
    assert first_column(page) == ["night-79"]


def test_names_show_as_text(show, lake):
    name, run = '</script></title><b>x</b>{0}&amp;"' + "y" * 200, "<img src=x onerror=alert(1)>{1}"
    nodes = [data.node(name, 0, 5, memory=data.memory((1, 8), allocator="<u>m</u>")), data.node("b", 5, 1)]
    for each in (run, f"{run}2"):
        with exporter.Writer(lake, each, labels={"note": "<b>l</b>"}) as writer:
            for step in (1, 2):
                writer.add(data.stats({"<i>d</i>": nodes}), step)

    page = show(lake, "--run", run, "--against", f"{run}2")
    assert page.locator("h1").inner_text() == run
    assert f"{run}2" in page.locator(".headline").inner_text()
    assert name in page.locator(".findings").inner_text()
    assert name == first_column(page)[0] == page.locator("#ops .name").first.inner_text()
    for place in ("#steps .target", "#ops li"):
        page.locator(place).first.hover()
        assert name in page.locator("#tip").inner_text()
    assert page.locator("img, b, i, u").count() == 0

    page = show(lake)
    page.locator("#trend .target").first.hover()
    assert "<b>l</b>" in page.locator("#tip").inner_text()
    assert sorted(first_column(page)) == [run, f"{run}2"]
    assert page.locator("img, b, i, u").count() == 0


def test_a_timeline_zooms_and_gives_exact_values(show, lake_of, lake):
    nodes = [data.node("first", 0, 400), data.node("tiny", 500, 1), data.node("gradients/last", 600, 400)]
    lake_of(data.stats(nodes))
    page = show(lake, has_touch=True)
    lane, tip = page.locator(".lane svg"), page.locator("#tip")
    width = lane.bounding_box()["width"]
    lane.hover(position={"x": 0.2 * width, "y": 10})
    assert tip.inner_text() == "first\n400,000 ns, from 0 ns\ncomputing, other"
    lane.tap(position={"x": 0.5 * width + 3, "y": 10})
    assert tip.inner_text().startswith("tiny\n1,000 ns, from 500,000 ns")

    ticks = page.locator(".ticks span").count()
    for _ in range(3):
        page.get_by_role("button", name="Zoom in").click()
    assert lane.bounding_box()["width"] == pytest.approx(8 * width)
    assert page.locator(".scroller").evaluate("one => one.scrollLeft") == pytest.approx(3.5 * width, abs=4)
    assert page.locator(".ticks span").count() > 4 * ticks
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    assert "steplake timeline LAKE --run" in page.locator("#timeline code").inner_text()

    def fills():
        return set(page.locator(".lane path").evaluate_all("all => all.map(one => getComputedStyle(one).fill)"))

    assert len(fills()) == 1
    page.get_by_label("By phase").check()
    assert len(fills()) == 2


def test_the_keyboard_reaches_every_chart(show, models_lake):
    page = show(models_lake, "--run=remat", "--against=plain")
    reached = {}
    for _ in range(70):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('[tabindex]')"):
            page.keyboard.press("ArrowRight")
            assert page.locator("#tip").is_visible()
            reached[page.evaluate("document.activeElement.closest('.card').id")] = page.locator("#tip").inner_text()
            page.keyboard.press("Escape")
            assert page.locator("#tip").is_hidden()
    assert set(reached) == set(page.locator(".card").evaluate_all("all => all.map(card => card.id)"))
    assert reached["the-model"].startswith("Transformer\n")
    assert reached["program-memory"].split("\n")[0].endswith(" bytes")


def test_a_flame_graphs_boxes_are_as_wide_as_their_time(show, lake_of, lake):
    lake_of(data.stats([data.node("net/a/x", 0, 300), data.node("net/b/x", 300, 100), data.node("head/x", 400, 100)]))
    page = show(lake, width=1200)
    widths = {frame.inner_text(): frame.bounding_box()["width"] for frame in page.locator(".frame").all()}
    whole = page.locator(".flame").bounding_box()["width"]
    assert {name: round(width / whole, 1) for name, width in widths.items()} == {
        "net": 0.8,
        "a": 0.6,
        "b": 0.2,
        "head": 0.2,
    }


def test_a_run_without_steps_and_a_pytorch_run(show, models_lake, lake):
    page = show(models_lake, "--run=inference")
    assert "p99 4.36 ms" in page.locator("#latency li").first.inner_text()
    assert page.locator("#compilations .figure").all_inner_texts() == ["342 ms", "424 ms", "179 ms"]
    assert page.locator(".findings code", has_text="programs").count() == 1
    assert "`" not in page.locator("body").inner_text()

    exporter.export(data.DATA / "pytorch/slow_loader", lake)
    page = show(lake)
    assert "waiting for input" in page.locator("#timeline .by-cause").inner_text()
    assert "backward" in page.locator("#the-model .legend").inner_text()


def test_a_row_of_the_table_gives_exact_values(show, many_ops):
    page = show(many_ops)
    page.get_by_label("Search ops").fill("Rare")
    page.locator("tbody tr").hover()
    lines = ["net/op7", "Total: 14,000 ns", "Share: 0.000971413%", "In a step: 7,000 ns", "Executions: 2"]
    assert page.locator("#tip").inner_text().split("\n") == lines


@pytest.mark.parametrize("ops", [10, 600], ids=["plain rows", "compressed rows"])
def test_after_going_back_the_box_and_the_table_agree(ops, show, lake_of, lake):
    lake_of(data.stats([data.node(f"net/op{n}", 0, 5, op="Rare" if n == 7 else "Op") for n in range(ops)]))
    page = show(lake)
    report = page.url
    page.get_by_label("Search ops").fill("Rare")
    page.goto("about:blank")
    page.go_back()
    assert (page.url, page.get_by_label("Search ops").input_value()) == (report, "Rare")
    page.wait_for_function("document.querySelectorAll('tbody tr').length === 1", timeout=5000)
    assert first_column(page) == ["net/op7"]


def test_sorting_by_share_puts_the_costliest_first(show, lake_of, lake):
    nodes = [data.node("small", 0, 100), data.node("large", 100, 900), data.node("next", 0, 41, op="IteratorGetNext")]
    lake_of(data.stats(nodes))
    page = show(lake)
    page.get_by_role("button", name="Share").click()
    assert first_column(page) == ["large", "small", "next"]


def test_long_paths_break_at_their_slashes(show, lake_of, lake):
    parts = [f"encoder_block_number_{n}/" for n in range(9)]
    lake_of(data.stats([data.node("".join(parts) + "op", 0, 5, op="A_type_with_a_long_name")]))
    lines_of_each_part = """cell => [...cell.childNodes].filter(node => node.data).map(node => {
        const range = new Range();
        range.selectNode(node);
        return [node.data, range.getClientRects().length];
    })"""
    for width in (WIDTH, 800):
        cell = show(lake, width=width).locator("tbody td").first
        assert cell.evaluate(lines_of_each_part) == [[part, 1] for part in (*parts, "op")]


def test_it_says_that_stragglers_were_looked_for(show, cases_lake, lake):
    line = show(cases_lake, "--run=jax_clean").locator(".checked").inner_text()
    assert line == "No straggler was looked for: this run has one host."
    for run, length in (("even", 100), ("uneven", 300)):
        with exporter.Writer(lake, run) as writer:
            tasks = {f"/job:worker/replica:0/task:{n}/device:CPU:0": length if n == 2 else 100 for n in range(3)}
            writer.add(data.stats({task: [data.node("a", 0, us)] for task, us in tasks.items()}), 1)
    assert show(lake, "--run=even").locator(".checked").inner_text().startswith("No straggler: none of the 3 hosts")
    page = show(lake, "--run=uneven")
    assert page.locator(".checked").count() == 0
    assert "worker:2" in page.locator(".findings").inner_text()


def test_a_history_heads_with_a_slowdown_that_is_not_yet_confirmed(show, history_lake):
    page = show(history_lake, *(f"--run=nightly/nightly-{night}" for night in range(1, 14)))
    said = (
        r"In the last 2 runs, from nightly/nightly-12 on, a step takes (\S+) times as long\. That is not yet confirmed"
    )
    assert float(re.match(said, page.locator(".headline").inner_text())[1]) == pytest.approx(2, abs=0.4)


def test_recv_tensor_has_one_name_and_colour(show, recorded_lake):
    page = show(recorded_lake, "--run=cluster")

    def colors(place):
        keys = page.locator(f"{place} .legend span").all()
        return {key.inner_text().rpartition("% ")[2].strip(): key.locator("rect").get_attribute("fill") for key in keys}

    assert colors("#devices")["copies"] == colors(".verdict")["copies"]
    assert "communication" not in colors("#devices") | colors(".verdict")


@pytest.mark.parametrize("run", ["xplane-gpu-workers", "xplane-gpu-jax"])
def test_every_gpu_is_shown_or_named(run, show, public_export):
    text = show(public_export["lake"], "--run", run).locator("#devices").inner_text()
    assert sorted(re.findall(r"GPU:(\d)", text)) == list("01234567")
    assert "Left out, since no op was recorded on them" in text


def test_the_text_agrees_with_the_roofline_and_the_transfers(show, public_export):
    page = show(public_export["lake"], "--run=xplane-tpu-marked")
    assert "3 costliest ops" in (caption := page.locator("#roofline .caption").inner_text())
    assert caption.endswith("which leaves 1 dot.") and page.locator("#roofline .target").count() == 1
    assert "has none for host/TPU:1, host/TPU:2 and host/TPU:3" in page.locator("#copies .caption").inner_text()


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_follows_the_colour_scheme_and_stretches_no_card(scheme, is_dark, show, models_lake):
    page = show(models_lake, "--run=inference", width=1200, color_scheme=scheme)
    style = page.locator(".card").first.evaluate(
        "card => ['backgroundColor', 'color'].map(key => getComputedStyle(card)[key])"
    )
    paper, ink = (int(re.search(r"\d+", color)[0]) for color in style)
    assert (paper < 64 and ink > 192) if is_dark else (paper > 192 and ink < 64)
    below = "card => card.getBoundingClientRect().bottom - card.lastElementChild.getBoundingClientRect().bottom"
    assert max(card.evaluate(below) for card in page.locator(".card").all()) < 40
