"""Reports, opened in headless Chromium at a phone's width."""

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

    def open_report(lake, *flags, **options):
        file = tmp_path / "report.html"
        cli("report", lake, "-o", file, *flags)
        assert file.stat().st_size < 1_000_000
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, **options)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))
        page.goto(file.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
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
        assert card.locator(".strip rect:visible, .plot rect:not(.target):visible").count() > 0
    assert page.locator("tbody tr:visible").count() == page.locator("tbody tr").count() > 25
    assert page.locator("input").is_hidden()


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
