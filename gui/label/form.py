"""The form that labels one point after another, and its keys."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import Qgis
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QEvent, QModelIndex, QObject, QStringListModel, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent
from qgis.PyQt.QtWidgets import (
    QAbstractItemView,
    QCompleter,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ...core.data.transitions import Transition
from ...qgis_bridge.translation import tr
from ..imagery import ImageSwitch
from ..lifetime import Connections
from ..messages import show_message, showing_errors
from ..widgets import class_tree, is_digitising, is_shortcut, swatch, tool_button, tooltip
from .points import Choice, Choices, SamplePoint, SamplePoints

CLASS_KEYS = "1234567890ABCDEFGHJKLMPQRSTVWXYZ"  # I, N, O and U have other uses
KEY, NAME, BEFORE, AFTER = range(4)
MARK = "✓"


class LabelForm(QWidget):
    moved = pyqtSignal()  # to another point, or back to the same one
    progressed = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self._iface, self._canvas = iface, iface.mapCanvas()
        self._sample: SamplePoints | None = None
        self._choices: Choices | None = None
        self.position = 0
        self.point: SamplePoint | None = None
        self._before: Choice | None = None  # on a change map, until the class after is given too
        self._connections, self._images = Connections(), ImageSwitch(self._canvas)

        self.title, self.prompt = QLabel(alignment=Qt.AlignmentFlag.AlignCenter), QLabel(wordWrap=True)
        self.prompt.setTextFormat(Qt.TextFormat.PlainText)
        self.imagery = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.imagery.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # names can be long
        self.back = _step_button("/mActionArrowLeft.svg", tr("Previous point (Backspace or Left)"), self._go_back)
        self.forward = _step_button("/mActionArrowRight.svg", tr("Next point (Right)"), partial(self._step, 1))
        centre = _step_button("/mActionPanToSelected.svg", tr("Centre the point again (Home)"), self.moved.emit)
        self.resume = _step_button("/mActionLast.svg", tr("First point without a label (End)"), self._resume)
        self.progress = QProgressBar()
        self.tree = class_tree(4, NAME)
        self.tree.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tree.setMinimumHeight(5 * self.fontMetrics().height())
        self.tree.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.other = ClassBox()
        self.unsure = QPushButton(tr("Unsure (U)"), checkable=True)
        self.unsure.setToolTip(
            tr("The class cannot be decided. The other points of the stratum get this one's weight.")
        )
        self.note = QLineEdit(placeholderText=tr("Note (N)"))

        steps, answers, layout = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        steps.setSpacing(0)
        for widget in (self.back, self.title, self.forward, self.resume, centre):
            steps.addWidget(widget, int(widget is self.title))
        answers.addWidget(self.other, 1)
        answers.addWidget(self.unsure)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(steps)
        layout.addWidget(self.prompt)
        layout.addWidget(self.tree, 1)
        layout.addWidget(self.imagery)
        layout.addLayout(answers)
        layout.addWidget(self.note)
        layout.addWidget(self.progress)

        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.unsure.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tree.clicked.connect(self._choose_clicked)
        self.unsure.clicked.connect(self._mark_unsure)
        self.other.chosen.connect(self._choose_typed)
        self.note.editingFinished.connect(self.store_note)
        self.note.returnPressed.connect(self.setFocus)
        self._watched = (self, self._canvas, self.other, self.other.popup, self.note)
        for watched in self._watched:
            watched.installEventFilter(self)

    def close(self) -> None:
        self.set_sample(None, None)
        for watched in self._watched:
            watched.removeEventFilter(self)

    def set_sample(self, sample: SamplePoints | None, choices: Choices | None) -> None:
        """Work resumes at the first point without a label. For the same sample, the point stays."""
        self.store_note()
        is_same, self._sample, self._choices = sample is self._sample, sample, choices
        self._connections.close()
        self.tree.clear()
        if sample is None:
            self.point = None
            self._images.restore()
            return
        self._connections.add(self._canvas.layersChanged, self._show_imagery)
        self._connections.add(sample.changed, self._follow_point)
        self._connections.add(sample.reloaded, self._follow_points)
        self._go_to(self.position if is_same else sample.next_unlabelled(0) or 0)

    def store_note(self) -> bool:
        """False if the note could not be stored. It then stays in its box, and the form stays at the point."""
        text = self.note.text().strip()
        if self.note.isModified() and self.point is not None and text != self.point.note:
            self.note.setModified(False)
            if not self._edit(SamplePoints.set_note, text):
                self.note.setText(text)
                self.note.setModified(True)
                return False
        return True

    def answered(self) -> tuple[int, int]:
        """The numbers of points that have a class, and that are marked as unsure."""
        if self._sample is None or self._choices is None:
            return 0, 0
        counts = self._sample.counts
        unsure = sum(count for label, count in counts.items() if self._choices.is_unsure(label))
        return len(self._sample.points) - counts[""] - unsure, unsure

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """The keys act on the form and on the canvas, where they go before QGIS's own, such as S for snapping."""
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride) or self.point is None:
            return False
        action = self._action(watched, event) if not self.visibleRegion().isEmpty() else None
        if action is None:
            return False
        event.accept()
        # A key that is held down must not label many points.
        is_step = event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right)
        if event.type() == QEvent.Type.KeyPress and (is_step or not event.isAutoRepeat()):
            action()
        return True

    def _action(self, watched: QObject, event: QKeyEvent) -> Callable[[], object] | None:
        if watched in (self.other, self.other.popup, self.note):
            return self._stop_typing if event.key() == Qt.Key.Key_Escape else None
        is_taken = is_shortcut(event) or (watched is self._canvas and is_digitising(self._canvas))
        is_passed_on = watched is self and not self.hasFocus()  # by a text box that did not use the key
        if is_taken or is_passed_on or self._choices is None:
            return None
        actions = {
            **{ord(key): partial(self._choose, each) for key, each in zip(CLASS_KEYS, self._choices.classes)},
            Qt.Key.Key_U: self._mark_unsure,
            Qt.Key.Key_I: self._images.switch,
            Qt.Key.Key_N: self.note.setFocus,
            Qt.Key.Key_O: self.other.setFocus,
            Qt.Key.Key_Backspace: self._go_back,
            Qt.Key.Key_Left: self._go_back,
            Qt.Key.Key_Right: partial(self._step, 1),
            Qt.Key.Key_Home: self.moved.emit,
            Qt.Key.Key_End: self._resume,
            Qt.Key.Key_Delete: partial(self._edit, SamplePoints.set_label, ""),
        }
        return actions.get(event.key())

    def _stop_typing(self) -> None:
        self.other.clear()
        self.other.popup.hide()
        self.setFocus()

    def _choose_clicked(self, index: QModelIndex) -> None:
        """A click under Before or After corrects that class alone."""
        if self._choices is None or self.point is None:
            return
        chosen, given = self._choices.classes[index.row()], self._choices.classes_of(self.point.label)
        self.setFocus()
        if self._choices.is_change and index.column() == BEFORE:
            self._before = None
            if given:
                self._before, chosen = chosen, given[1]
        elif self._choices.is_change and index.column() == AFTER:
            self._before = self._before or next(iter(given), None)
            if self._before is None:
                return
        self._choose(chosen)

    def _choose_typed(self, text: str) -> None:
        self._stop_typing()
        if self._choices is not None:
            if self._choices.is_unsure(text):
                self._mark_unsure()
            else:
                self._choose(self._choices.named(text))

    def _choose(self, chosen: Choice) -> None:
        if self._before is not None:
            self._answer(Transition(self._before.name, chosen.name).name)
        elif self._choices is not None and self._choices.is_change:
            self._before = chosen
            self._show()
        else:
            self._answer(chosen.stored)

    def _mark_unsure(self) -> None:
        if self._choices is not None:
            self.setFocus()
            self._answer(self._choices.unsure_label)

    def _answer(self, label: str) -> None:
        """Give the label, and go on to the next point that has none."""
        self._before = None
        if self.store_note() and self._edit(SamplePoints.set_label, label) and self._sample is not None:
            following = self._sample.next_unlabelled(self.position + 1)
            self._go_to(self.position + 1 if following is None else following)
        self._show()

    def _edit(self, write: Callable[[SamplePoints, SamplePoint, str], None], text: str) -> bool:
        with showing_errors(self._iface):
            if self._sample is not None and (path := self._sample.keep()):
                message = tr("The points were temporary, so they were saved as '{}'.").format(path)
                show_message(self._iface, message, Qgis.MessageLevel.Info)
            if self._sample is not None and self.point is not None:
                write(self._sample, self.point, text)
                return True
        return False

    def _go_back(self) -> None:
        self._step(0 if self._before else -1)

    def _step(self, step: int) -> None:
        if self.store_note():
            self._go_to(self.position + step)

    def _resume(self) -> None:
        if self._sample is not None and (position := self._sample.next_unlabelled(0)) is not None:
            self._step(position - self.position)

    def _go_to(self, position: int) -> None:
        points = self._sample.points if self._sample is not None else []
        self.position = max(min(position, len(points) - 1), 0)
        self.point, self._before = points[self.position] if points else None, None
        self.note.setModified(False)
        self._images.restore()
        self._show()
        self.moved.emit()
        self._show_imagery()

    def _show_imagery(self) -> None:
        """On a change map, the user must know which date is in view."""
        names = [each.name() for each in self._images.images()]
        self.imagery.setVisible(len(names) > 1 or (self._choices is not None and self._choices.is_change))
        if len(names) > 1:
            self.imagery.setText(tr("Showing '{}'. Press I for '{}'.").format(*names))
        else:
            self.imagery.setText(tr("Turn on the images of both dates. Then press I to switch between them."))

    def _follow_point(self, point: SamplePoint, is_undo: bool) -> None:
        """Undo goes back to the point whose label it took away."""
        if is_undo and self._sample is not None:
            self._step(self._sample.points.index(point) - self.position)
        self._show()

    def _follow_points(self) -> None:
        """The points were read again. Ids may have changed, so the current one is found by its place."""
        places = [point.place for point in self._sample.points] if self._sample is not None else []
        if self.point is not None and self._sample is not None and self.point.place in places:
            self.position = places.index(self.point.place)
            self.point = self._sample.points[self.position]
            self._show()
        else:
            self._go_to(self.position)

    def _show(self) -> None:
        sample, choices, point = self._sample, self._choices, self.point
        if sample is None or choices is None:
            return
        total, label = len(sample.points), point.label if point else ""
        labelled, unsure = self.answered()
        self.setEnabled(point is not None)
        self.title.setText(tr("Point {:,} of {:,}").format(self.position + 1, total) if point else tr("No points"))
        self.back.setEnabled(self.position > 0 or self._before is not None)
        self.forward.setEnabled(self.position < total - 1)
        self.resume.setEnabled(labelled + unsure < total)
        self.unsure.setChecked(choices.is_unsure(label))
        if not self.note.isModified():
            self.note.setText(point.note if point else "")
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(labelled + unsure)
        parts = [tr("{:,} labelled").format(labelled), *([tr("{:,} unsure").format(unsure)] if unsure else [])]
        self.progress.setFormat(", ".join([*parts, tr("{:,} left").format(total - labelled - unsure)]))
        self.prompt.setText(self._question(choices, labelled + unsure == total))
        if self._before is None:
            choices.drop_unused(+sample.counts)
        self._show_classes(choices, [self._before] if self._before else choices.classes_of(label))
        self.progressed.emit()

    def _question(self, choices: Choices, is_finished: bool) -> str:
        if self._before:
            return tr("What was the class after?")
        if is_finished:
            return tr("All points are done. You can still correct them.")
        return tr("What was the class before?") if choices.is_change else tr("What is in the outlined pixel?")

    def _show_classes(self, choices: Choices, given: list[Choice]) -> None:
        tree = self.tree
        tree.setHeaderLabels([tr("Key"), tr("Class"), tr("Before") if choices.is_change else "", tr("After")])
        tree.setColumnHidden(AFTER, not choices.is_change)
        self.other.choices = choices
        while tree.topLevelItemCount() > len(choices.classes):
            tree.takeTopLevelItem(len(choices.classes))
        for row, each in enumerate(choices.classes):
            item = tree.topLevelItem(row)
            if item is None:
                item = QTreeWidgetItem(tree, [CLASS_KEYS[row : row + 1], each.name])
                item.setIcon(NAME, swatch(each.colour))
                item.setToolTip(NAME, tooltip(each.name))
                for column in (KEY, BEFORE, AFTER):
                    item.setTextAlignment(column, Qt.AlignmentFlag.AlignCenter)
            for side, column in enumerate((BEFORE, AFTER)):
                item.setText(column, MARK if given[side : side + 1] == [each] else "")
            font = item.font(NAME)
            font.setBold(each in given)
            item.setFont(NAME, font)
        if given:
            tree.scrollToItem(tree.topLevelItem(choices.classes.index(given[-1])))


class ClassBox(QLineEdit):
    """Finds a class from a part of its name. Enter takes the first match, and the last row adds a class instead."""

    chosen = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__(placeholderText=tr("Other class (O)"))
        self.setToolTip(tr("Type the name of a class and press Enter. It may be a class that the map lacks."))
        self.choices: Choices | None = None
        self._offered: list[str] = []  # the name that each row of the list gives
        self._rows = QStringListModel(self)
        # `setCompleter` would write the rows' texts into the box.
        self._completer = QCompleter(self._rows, self)
        self._completer.setWidget(self)
        self.popup = self._completer.popup()
        self.textEdited.connect(self._offer)
        self.returnPressed.connect(self._choose)
        self.popup.clicked.connect(lambda _: self._choose())

    def _offer(self, text: str) -> None:
        text, names, rows = text.strip(), [], []
        if text and self.choices is not None:
            names = rows = [each.name for each in self.choices.matching(text)]
            if names and self.choices.find(text) is None:
                names, rows = [*names, text], [*rows, tr("New class '{}'").format(text)]
        self._offered = names
        self._rows.setStringList(rows)
        self._completer.complete()
        self.popup.setCurrentIndex(self.popup.model().index(0, 0))

    def _choose(self) -> None:
        if text := self.text().strip():
            self.chosen.emit(self._offered[max(self.popup.currentIndex().row(), 0)] if self._offered else text)


def _step_button(icon: str, help: str, action: Callable[[], object]) -> QToolButton:
    button = tool_button(icon, help)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.clicked.connect(lambda: action())
    return button
