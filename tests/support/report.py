"""A report's HTML, read without a browser."""

import json
import re
import zlib
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree.ElementTree import HTML_EMPTY, TreeBuilder

import exporter


def parse(html):
    tree, parser = TreeBuilder(), HTMLParser()

    def start(name, attributes):
        tree.start(name, dict(attributes))
        if name in HTML_EMPTY:
            tree.end(name)

    parser.handle_starttag, parser.handle_endtag, parser.handle_data = start, tree.end, tree.data
    parser.feed(html.strip())
    return tree.close()


class Page:
    def __init__(self, lake, run=None, **options):
        self.body = parse(exporter.report(lake, run=run, **options)["content"]).find("body")
        self.cards = {card.get("id"): card for card in self.body.iter("section") if card.get("id")}
        self.headline = words(self.body.find(".//p[@class='headline']"))
        self.figures = {words(name): words(value) for name, value in self.body.iterfind(".//dl/div")}
        self.findings = [words(item) for item in self.body.iterfind("ol/li")]

    def names(self, card):
        return [
            words(item[0]).removesuffix(words(item[0].find("small"))).strip() for item in self.cards[card].iter("li")
        ]

    def tips(self, card):
        found = self.cards[card]
        return [item.get("title") for item in found.iter("li")] or [title.text for title in found.iter("title")]

    def exact(self, card, pattern=r"([\d,]+) (?:ns|bytes)"):
        return [int(re.search(pattern, tip)[1].replace(",", "")) for tip in self.tips(card)]

    def table(self, card):
        body = self.cards[card].find(".//tbody")
        rest = zlib.decompress(b64decode(body.get("data-more"))).decode() if body.get("data-more") else ""
        return [[words(cell) for cell in row] for row in (*body, *parse(f"<tbody>{rest}</tbody>"))]

    def caption(self, card):
        return words(self.cards[card].find("p"))

    def lanes(self, card="timeline"):
        """Each mark is its start, length, ops, their time, name, cause and phase."""
        texts = json.loads(self.cards[card].find(".//div[@data-texts]").get("data-texts"))
        return {
            words(lane[0]): [
                (start, length, ops, busy if ops > 1 else length, *(texts[at] for at in names))
                for start, length, ops, busy, *names in json.loads(lane.get("data-marks"))
            ]
            for lane in self.cards[card].iterfind(".//div[@data-marks]")
        }

    def frames(self, card):
        """The tooltips of a flame graph, by path."""
        found = self.cards[card].iterfind(".//div[@class='frame']")
        return dict(frame.get("title").split("\n", 1) for frame in found)


def words(element):
    return "" if element is None else "".join(element.itertext())
