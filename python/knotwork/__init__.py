"""Fast, readable nonlinear models: MARS, Cubist, kernel smoothers and the fused lasso."""

from knotwork import _threads as _threads
from knotwork._base import load as load
from knotwork._core import __version__ as __version__
from knotwork._table import Table as Table
from knotwork.density import *  # noqa: F403
from knotwork.lasso import *  # noqa: F403
from knotwork.mars import *  # noqa: F403
from knotwork.signal import *  # noqa: F403
from knotwork.smoothing import *  # noqa: F403
from knotwork.trees import *  # noqa: F403
