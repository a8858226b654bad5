"""Finds a display for the tests that need one, or says what to install."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

# napari's fixtures reset its settings; this keeps them off the developer's.
os.environ['NAPARI_CONFIG'] = ''

DEBIAN_PACKAGES = (
    'xvfb xauth libgl1 libegl1 libopengl0 libgl1-mesa-dri libglx-mesa0 '
    'libdbus-1-3 libfontconfig1 libglib2.0-0 libx11-xcb1 libxkbcommon-x11-0 '
    'libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 '
    'libxcb-render-util0 libxcb-shape0 libxcb-xfixes0'
)
REMEDY = (
    'install "napari[pyqt6]" and pytest-qt, and on Debian or Ubuntu: '
    f'apt-get install {DEBIAN_PACKAGES}'
)
IN_CI = os.environ.get('CI', '').lower() in ('true', '1')
OPEN_GL_PROBE = """
from qtpy import QtGui
application = QtGui.QGuiApplication(['probe'])
assert QtGui.QOpenGLContext().create()
"""


@functools.cache
def qt_problem():
    try:
        import pytestqt.plugin  # noqa: F401
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        return f'Qt does not load ({error}): {REMEDY}'
    return None


@functools.cache
def display_problem():
    if qt_problem():
        return qt_problem()
    has_display = (
        os.environ.get('DISPLAY') or os.environ.get('WAYLAND_DISPLAY')
    ) and os.environ.get('QT_QPA_PLATFORM') != 'offscreen'
    if sys.platform == 'linux' and not has_display and not start_xvfb():
        return f'there is no display, and no Xvfb: {REMEDY}'
    # In another process, because Qt aborts when it cannot open a display.
    probe = [sys.executable, '-c', OPEN_GL_PROBE]
    if subprocess.run(probe, capture_output=True).returncode:
        return f'Qt cannot open an OpenGL window: {REMEDY}'
    return None


def start_xvfb():
    if not shutil.which('Xvfb'):
        return False
    # Qt crashes if the server goes first, so the server waits on a pipe that
    # closes only when this process ends, however it ends.
    lifeline, _held_open = os.pipe()
    script = (
        'exec 3<&0; Xvfb -displayfd 1 -screen 0 1366x768x24 -nolisten tcp '
        '-noreset & server=$!; (read _ <&3; kill $server) >&- &'
    )
    with subprocess.Popen(
        ['sh', '-c', script],
        stdin=lifeline,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as shell:
        number = shell.stdout.readline().strip()
    os.close(lifeline)
    if number:
        os.environ.update(DISPLAY=f':{number}', QT_QPA_PLATFORM='xcb')
    return bool(number)


def pytest_configure(config):
    # Loaded as usual, pytest-qt stops the whole run where Qt does not load.
    if not qt_problem():
        from pytestqt import plugin

        if not config.pluginmanager.is_registered(plugin):
            config.pluginmanager.register(plugin, 'qt')


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    needs_qt = report.failed and 'qtpy' in report.longreprtext
    if needs_qt and qt_problem() and not IN_CI:
        report.outcome = 'skipped'
        report.longrepr = (str(collector.path), 1, qt_problem())
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if {'qtbot', 'qapp'} & set(item.fixturenames) and display_problem():
        (pytest.fail if IN_CI else pytest.skip)(display_problem())


@pytest.fixture(autouse=True)
def rehearsals(request, monkeypatch):
    """Gives what a dock would rehearse, which would disturb other tests."""
    if 'qtbot' not in request.fixturenames:
        return None
    from napari_nsst_fusion.plugin.docks.fusion import warm_up

    usual = warm_up.REHEARSALS
    monkeypatch.setattr(warm_up, 'REHEARSALS', [])
    return list(usual)


@pytest.fixture
def viewer(make_napari_viewer):
    """A real napari window."""
    return make_napari_viewer()


@pytest.fixture
def viewer_model():
    """A viewer without Qt, which knows the installed plugins."""
    import npe2
    from napari.components import ViewerModel

    npe2.PluginManager.instance().discover()
    return ViewerModel()


@pytest.fixture
def use(qtbot, monkeypatch):
    """Opens the fusion dock on a viewer and some images, and gives a user."""
    from plugin.dock_user import with_dock

    return functools.partial(with_dock, qtbot, monkeypatch)
