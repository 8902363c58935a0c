"""DeepLearnToolbox (R. B. Palm, 2012) on NumPy and CuPy, with the original's names and numbers."""

from .backend import Array, Backend, BackendError, get_backend, set_backend, use_backend
from .dbn import DBN, dbnfeatures, dbnsetup, dbntrain, dbnunfoldpair, dbnunfoldtonn
from .nn import NN, nnapplygrads, nnbp, nnchecknumgrad, nneval, nnff, nnoutput, nnpredict, nnsetup, nntest, nntrain
from .plot import plot_history
from .rbm import RBM, rbmdown, rbmfreeenergy, rbmgibbs, rbmtrain, rbmup
from .storage import atomic_path, load, save
from .structs import Struct, to_device, to_host
from .training import Curve, DivergenceError, History, Opts
