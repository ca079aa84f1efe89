"""The plugin object that QGIS loads. It adds the Processing provider and, in the desktop, the panel and the manual."""

from __future__ import annotations

from typing import Any

from qgis import utils
from qgis.core import QgsApplication
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction

from .algorithms.base import ICONS
from .algorithms.provider import ThematicaProvider


class ThematicaPlugin:
    def __init__(self) -> None:
        self._iface = utils.iface  # None in qgis_process
        self._provider: ThematicaProvider | None = None
        self.action: Any = None
        self.manual_action: Any = None
        self._help_links: Any = None
        self.panel: Any = None  # made when it is first opened, so QGIS starts no slower

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = ThematicaProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            self._provider.load_examples()

    def initGui(self) -> None:
        self.initProcessing()
        if self._iface is None:
            return
        self.action = QAction(QIcon(str(ICONS / "thematica.svg")), "Thematica", self._iface.mainWindow())
        self.action.setObjectName("mActionThematicaPanel")
        self.action.setToolTip(self.action.tr("Thematica: draw training areas, and label reference points"))
        self.action.setCheckable(True)
        self.action.triggered.connect(self.show_panel)
        self._iface.addToolBarIcon(self.action)
        self._iface.addPluginToRasterMenu("", self.action)
        self._iface.projectRead.connect(self._reopen_panel)
        self._add_manual()

    def _add_manual(self) -> None:
        from .gui.manual import HelpLinks

        self._help_links = HelpLinks(self._iface.mainWindow())
        self.manual_action = QAction(self.action.icon(), self.action.tr("Thematica Manual"), self._help_links)
        self.manual_action.triggered.connect(lambda: self._help_links.open())
        self._iface.pluginHelpMenu().addAction(self.manual_action)

    def show_panel(self, is_shown: bool = True) -> None:
        if is_shown:
            self._made_panel().bring_to_front()
            self.panel.start()
        else:
            self._made_panel().setUserVisible(False)

    def _made_panel(self) -> Any:
        if self.panel is None:
            from .gui.panel import Panel

            self.panel = Panel(self._iface)
            self.panel.visibilityChanged.connect(self.action.setChecked)
            self.panel.dock()
        return self.panel

    def _reopen_panel(self) -> None:
        from .gui.lifetime import PANEL_ENTRY, stored_entry

        if stored_entry(PANEL_ENTRY).get("is_open"):
            self._made_panel().bring_to_front()

    def unload(self) -> None:
        if self.panel is not None:
            self.panel.shut_down()
            self._iface.removeDockWidget(self.panel)
            self.panel.deleteLater()
            self.panel = None
        if self.action is not None:
            self._iface.projectRead.disconnect(self._reopen_panel)
            self._iface.removeToolBarIcon(self.action)
            self._iface.removePluginRasterMenu("", self.action)
            self._iface.pluginHelpMenu().removeAction(self.manual_action)
            self._help_links.close()
            self.action.deleteLater()
            self.action = None
        if self._provider is not None:
            # Remove it by id, because at shutdown QGIS may have deleted the provider already.
            QgsApplication.processingRegistry().removeProvider("thematica")
            self._provider = None
