"""The manual opens inside QGIS, from the Help menu and from the dialogs."""

import pytest
from qgis.PyQt.QtCore import QPoint
from qgis.PyQt.QtGui import QTextCursor
from qgis.PyQt.QtWidgets import QApplication, QDialogButtonBox, QTextBrowser


def shown_manual():
    (window,) = (w for w in QApplication.topLevelWidgets() if w.windowTitle() == "Thematica Manual" and w.isVisible())
    return window


def title(window):
    return window.pages.toPlainText().split("\n")[0]


def click_link(desktop, browser, text):
    browser.moveCursor(QTextCursor.MoveOperation.Start)
    assert browser.find(text)
    cursor = browser.textCursor()
    cursor.setPosition(cursor.selectionStart() + 1)
    browser.setTextCursor(cursor)
    desktop.click(browser.viewport(), browser.cursorRect().center())


def test_the_help_menu_opens_the_contents_and_back_returns_to_them(desktop):
    desktop.plugin.manual_action.trigger()
    window = shown_manual()
    assert title(window) == "Thematica manual"
    click_link(desktop, window.pages, "From downloads to a land-cover map")
    assert title(window).startswith("From downloads to a land-cover map")
    desktop.click(desktop.button("Back", window))
    assert title(window) == "Thematica manual"


def test_a_link_to_a_heading_scrolls_to_it(desktop):
    desktop.plugin.manual_action.trigger()
    pages = shown_manual().pages
    pages.open("labelling.md")
    click_link(desktop, pages, "non-response")
    desktop.wait_until(lambda: pages.cursorForPosition(QPoint(30, 8)).block().text() == "Non-response")


@pytest.mark.parametrize("how", ["button", "link"])
def test_a_dialog_opens_its_page(desktop, how):
    import processing

    dialog = processing.createAlgorithmDialog("thematica:composite")
    dialog.show()
    desktop.pause()
    if how == "button":
        desktop.click(dialog.buttonBox().button(QDialogButtonBox.StandardButton.Help))
    else:
        click_link(desktop, dialog.findChild(QTextBrowser, "textShortHelp"), "More in the manual")
    assert title(shown_manual()) == "Several dates"
    dialog.close()
