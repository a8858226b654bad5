"""The fusion dock compiles while the user is choosing."""

from numba.core import event
from plugin.dock_user import TIMEOUT

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.docks.fusion import warm_up
from napari_nsst_fusion.plugin.phantom import head_phantom


def test_an_empty_dock_rehearses_unseen(viewer_model, use, rehearsals):
    warm_up.REHEARSALS.extend(rehearsals)
    user = use(viewer_model)
    status, runner, failures = user.status, user.dock.warm_up.runner, []
    runner.failed.connect(failures.append)
    user.qtbot.waitUntil(
        lambda: not (warm_up.REHEARSALS or runner.busy), timeout=TIMEOUT
    )
    assert not failures
    assert (user.status, len(user.layers)) == (status, 0)

    t1, t2, ct, pet = head_phantom(spacing=5)
    with event.install_recorder('numba:compile') as compiled:
        nf.fuse_images([t1, t2])
        nf.fuse_images([ct, pet])
    assert not compiled.buffer
