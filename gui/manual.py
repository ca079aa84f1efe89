"""A window that shows the manual. Its pages are Markdown files, which Windows has no program to display."""

from __future__ import annotations

import re
from typing import Any

from qgis.PyQt.QtCore import QObject, Qt, QUrl, pyqtSlot
from qgis.PyQt.QtGui import QDesktopServices, QImage, QKeySequence
from qgis.PyQt.QtWidgets import QApplication, QTextBrowser, QToolBar, QVBoxLayout, QWidget

from ..algorithms.base import MANUAL, MANUAL_SCHEME
from ..qgis_bridge.translation import tr

WIDTH, HEIGHT, MARGIN = 860, 640, 16
CONTENTS = "index.md"


class Pages(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openExternalLinks=True)
        self.document().setDocumentMargin(MARGIN)
        self.anchorClicked.connect(self._scroll_to_heading, Qt.ConnectionType.QueuedConnection)

    def open(self, page: str) -> None:
        self.setSource(QUrl.fromLocalFile(str(MANUAL / page)))

    def loadResource(self, kind: int, name: QUrl) -> Any:
        """The screenshots are wider than the window."""
        resource = super().loadResource(kind, name)
        if not name.path().endswith(".png") or not resource:
            return resource
        image = QImage.fromData(resource)
        return image.scaledToWidth(min(image.width(), WIDTH - 4 * MARGIN), Qt.TransformationMode.SmoothTransformation)

    def _scroll_to_heading(self, link: QUrl) -> None:
        """Qt makes no anchors for Markdown's headings."""
        block = self.document().begin()
        while link.hasFragment() and block.isValid():
            anchor = re.sub(r"[^\w -]", "", block.text().lower()).replace(" ", "-")
            if block.blockFormat().headingLevel() and anchor == link.fragment():
                top = self.document().documentLayout().blockBoundingRect(block).top()
                self.verticalScrollBar().setValue(int(top))
                return
            block = block.next()


class Manual(QWidget):
    def __init__(self, page: str, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window, windowTitle=tr("Thematica Manual"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(WIDTH, HEIGHT)
        self.pages, buttons = Pages(), QToolBar()
        back = buttons.addAction(tr("Back"), self.pages.backward)
        back.setShortcut(QKeySequence(QKeySequence.StandardKey.Back))
        self.pages.backwardAvailable.connect(back.setEnabled)
        buttons.addAction(tr("Contents"), lambda: self.pages.open(CONTENTS))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(buttons)
        layout.addWidget(self.pages)
        self.pages.open(page)


class HelpLinks(QObject):
    """Opens the manual for the Help button and the link in an algorithm's dialog."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        QDesktopServices.setUrlHandler(MANUAL_SCHEME, self, "follow")

    @pyqtSlot(QUrl)
    def follow(self, link: QUrl) -> None:
        self.open(link.path())

    def open(self, page: str = CONTENTS) -> None:
        # A modal dialog, such as a step's in the model designer, blocks every window but its own children.
        Manual(page, QApplication.activeModalWidget() or self.parent()).show()

    def close(self) -> None:
        QDesktopServices.unsetUrlHandler(MANUAL_SCHEME)
        for manual in self.parent().findChildren(Manual):
            manual.close()
        self.deleteLater()
