"""The live sentence in real JupyterLab."""


def test_typing_redraws_and_hover_highlights_the_window(lab):
    area = lab.run("import cnnviz as viz\nviz.explore(viz.tiny_classifier(), '')")
    picture = area.locator(".cnnviz-panel svg")
    area.get_by_placeholder("Type a sentence").press_sequentially("this film is not good <b>")
    picture.locator("text").get_by_text(">", exact=True).wait_for()
    lab.wait_until_idle()
    assert picture.get_attribute("aria-label").count("negative, with probability") == 1

    def list_highlighted_words(target):
        target.hover()  # which may scroll the page, so measure after it
        frame = picture.locator(".cnnviz-lit:visible path").first.bounding_box()
        words = {
            word: picture.locator("text").get_by_text(word, exact=True).bounding_box()
            for word in ("this", "film", "is", "not", "good", "<", "b", ">")
        }
        return [word for word, box in words.items() if 0 < box["x"] - frame["x"] < frame["width"]]

    assert picture.locator(".cnnviz-lit:visible").count() == 0
    targets = picture.locator(".cnnviz-target")
    columns = picture.locator("g.cnnviz-target")
    assert list_highlighted_words(columns.nth(1)) == ["film", "is"]  # the second window for k = 2
    cell = columns.nth(1).locator(".cnnviz-target").last
    cell.hover()
    caption = picture.locator(".cnnviz-lit:visible > rect")
    cell_box, caption_box = cell.bounding_box(), caption.bounding_box()
    assert cell.evaluate("cell => getComputedStyle(cell).stroke") != "none"
    assert 0 < cell_box["y"] - caption_box["y"] < 30
    assert caption_box["x"] < cell_box["x"] < caption_box["x"] + caption_box["width"]
    assert list_highlighted_words(targets.nth(targets.count() - 7)) == [
        "is",
        "not",
        "good",
    ]  # filter 2's maximum
    assert "Filter 2 gives 1.00" in picture.locator(".cnnviz-lit:visible").text_content()


def test_a_long_text_keeps_the_box_wide_and_hover_highlights_every_model(lab):
    area = lab.run(
        "import cnnviz as viz\n"
        "viz.explore({'a': viz.tiny_classifier(), 'b': viz.tiny_classifier()}, 'not good')"
    )
    box, picture = area.get_by_placeholder("Type a sentence"), area.locator(".cnnviz-panel svg")
    width = box.bounding_box()["width"]
    box.fill("the plot is not good " * 8)
    area.get_by_role("slider", name="From word").wait_for()
    assert box.bounding_box()["width"] == width

    picture.locator(".cnnviz-target").nth(10).hover()
    highlight = picture.locator(".cnnviz-lit:visible path")
    assert highlight.get_attribute("d").count("z") == 1 + 2 * (2 + 3 + 4)  # the word, and k windows
