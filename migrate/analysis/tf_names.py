"""What TensorFlow's names mean to the analysis. A name that is not listed gets the cautious
reading: its result may be a structure, and may be one of its arguments."""

import re
import sys
from functools import cache

from migrate.analysis.values import NO_TRAITS, Trait


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TENSORFLOW_PACKAGES = _words(
    "tensorflow tensorflow_core tensorflow_estimator keras tf_keras tf_slim"
)

_PYTHON_2_MODULES = "ConfigParser Queue StringIO cPickle cStringIO commands thread urllib2 urlparse"
DATA_PACKAGES = frozenset(sys.stdlib_module_names) | _words(
    f"""{_PYTHON_2_MODULES} IPython PIL absl ale_python_interface ase atari_py bs4 click cloudpickle
    colorama configargparse cv2 dill docopt easydict future gensim gym gymnasium h5py imageio imgaug
    jieba joblib librosa lmdb lxml matplotlib mock moviepy mpi4py mpl_toolkits msgpack mujoco_py
    natsort networkx nibabel nltk nose numpy pandas past plotly progressbar psutil pyDOE pyDOE2
    pybullet pycocotools pygame pyglet pyhocon pylab pyrouge pytest python_speech_features rdkit
    regex requests rouge scipy seaborn sentencepiece simplejson six skimage sklearn soundfile spacy
    statsmodels sympy tables tabulate tensorboardX termcolor toml torch torchvision tqdm ujson wandb
    yaml"""
)
"""These never make a tensor of their own."""

ONE_NEW_TENSOR = _words(
    """abs acos add asin atan atan2 avg_pool avg_pool2d batch_normalization batch_to_space
    bias_add boolean_mask broadcast_to ceil cholesky clip_by_norm clip_by_value complex concat
    conv1d conv2d conv2d_transpose conv3d cos cosh cumprod cumsum depthwise_conv2d det
    diag diag_part digamma div divide einsum elu embedding_lookup erf exp expand_dims expm1
    fill floor gather gather_nd global_norm identity imag inv l2_loss l2_normalize leaky_relu
    lgamma lin_space linspace log log1p log_sigmoid log_softmax lrn matmul matrix_inverse matvec
    max_pool max_pool2d maximum minimum multiply negative norm normal one_hot pad
    placeholder_with_default pow random_normal random_uniform range reciprocal reduce_logsumexp
    reduce_max reduce_mean reduce_min reduce_prod reduce_std reduce_sum reduce_variance relu relu6
    reshape resize resize_bilinear reverse roll round rsqrt scatter_nd segment_sum selu sigmoid
    sigmoid_cross_entropy_with_logits sign sin sinh slice softmax softmax_cross_entropy_with_logits
    softmax_cross_entropy_with_logits_v2 softplus softsign solve
    sparse_softmax_cross_entropy_with_logits sqrt square squared_difference squeeze stack subtract
    tan tanh tensordot tile trace transpose truediv truncated_normal uniform unsorted_segment_sum
    where xw_plus_b"""
)

MAYBE_ITS_ARGUMENT = _words(
    """add_n cast conj convert_image_dtype convert_to_tensor dropout real saturate_cast to_double
    to_float"""
)
"""One tensor, which is the argument itself where there is nothing to do."""

SHARES_BUFFER = _words("cast convert_to_tensor expand_dims identity reshape squeeze stop_gradient")

NO_GRADIENT = _words(
    """argmax argmin equal greater greater_equal less less_equal not_equal ones_like rank shape
    size stop_gradient zeros_like constant eye ones placeholder zeros"""
)

GIVES_FLAG = _words(
    """equal greater greater_equal learning_phase less less_equal logical_and logical_not
    logical_or not_equal"""
)

SEVERAL_TENSORS = _words("dynamic_partition meshgrid moments split unstack")

VARIABLE_MAKERS = _words(
    """RefVariable ResourceVariable Variable VariableV1 get_local_variable get_variable
    model_variable variable"""
)

SETTINGS = _words(
    """disable_control_flow_v2 disable_eager_execution disable_resource_variables
    disable_v2_behavior enable_control_flow_v2 enable_eager_execution enable_resource_variables
    enable_v2_behavior output_all_intermediates set_random_seed"""
)

BODY_LOOPS = _words("foldl foldr map_fn scan vectorized_map while_loop")
BRANCHES = _words("case cond smart_cond switch_case")

IMPORTS_OPS = _words("import_graph_def import_meta_graph import_scoped_meta_graph")

_GIVES_DATA = re.compile(
    r"\.(flags|logging|gfile|app|errors|test|config|python_io|TensorShape|Dimension|DType"
    r"|\w+Proto|\w+Options|GraphDef|Summary|FileWriter|Saver|HParams|as_dtype|executing_eagerly"
    r"|dimension_value|constant_value|is_tensor|\w*initializer(_conv2d)?|initializers"
    r"|int_shape|epsilon|floatx|image_data_format|ndim|get_value"
    r"|\w+_checkpoint\w*|float\d+|int\d+)(\.|$)"
)
_MAKES_VARIABLES = re.compile(r"layers|slim|rnn|seq2seq|contrib|feature_column|keras(?!\.backend)")
_SLIM_LAYER = re.compile(r"(slim|contrib\.layers)\b(?!.*(loss|regulariz|arg_scope)).*\.[a-z]\w*$")
_LOADS_A_LAYER = re.compile(
    r"keras.*\.(load_model|clone_model|model_from_\w+|load_from_saved_model)$"
    r"|keras.*\.(layers|models?|Model|Sequential)\.(.*\.)?(from_config|deserialize)$"
)
# With a fixed batch size, TimeDistributed runs its layer in a loop.
_QUIET_LOOP = re.compile(
    r"dynamic_rnn|raw_rnn|dynamic_decode|\.crf|odeint|\.map_fn$|backend\.rnn$"
    r"|keras.*\.(LSTM|GRU|SimpleRNN|RNN|ConvLSTM\w+|TimeDistributed|Bidirectional)$"
    r"|\.(FusedRNNCellAdaptor|monotonic_attention|cluster_loss|matrix_exponential)$"
    r"|\.contrib\..*\.(cgls|conjugate_gradient|lanczos_bidiag|matrix_\w+_root)$"
    f"|{_LOADS_A_LAYER.pattern}"
)
_LOOP = re.compile(r"\.(TensorArray|expm|while_loop|scan|foldl|foldr)$")
_BRANCH = re.compile(
    r"keras.*\.(BatchNormalization|\w*Dropout\w*|GaussianNoise|applications\..*|switch"
    r"|in_train_phase|in_test_phase)$"
    r"|\.image\.(random_flip\w+|rot90|flip_\w+|transpose\w*|ssim_multiscale|central_crop)$"
    r"|\.(piecewise_constant\w*|polynomial_decay|lstsq|matrix_solve_ls|\w*softmax_loss)$"
)
_SYMBOLIC = re.compile(r"keras.*\.Input$|keras\.backend\.placeholder$")
_SIDE_BY_SIDE = re.compile(r"\.train\.(shuffle_)?batch(_join)?$|\.parse_(single_)?example$")
_UNRECORDED = re.compile(
    r"graph_editor|control_flow_ops\.(switch|merge)$|\.recompute_grad$|\.rev_block$|\.xla\.|\.tpu\.(rewrite|shard)"
)
_GRADIENTS = re.compile(
    r"tensorflow(?:_core)?(?:\.python(?:\.ops\.(?:gradients|gradients_impl))?)?"
    r"\.(gradients|gradients_v2|hessians|HessiansV2)$"
)
_KERAS_GRADIENTS = re.compile(r"keras.*\.(tensorflow_)?backend\.gradients$")
GRADIENT_WORDS = ("gradients", "gradients_v2", "hessians", "HessiansV2")


@cache
def canonical(name: str) -> str:
    """One name for all spellings: without compat.v1 and compat.v2."""
    return re.sub(r"\.compat\.v[12]\b", "", name)


@cache
def gradient_function(name: str) -> str | None:
    """ "gradients", "hessians" or "keras", if the name is one of the legacy calls."""
    if match := _GRADIENTS.match(canonical(name)):
        return "gradients" if match[1].startswith("gradients") else "hessians"
    return "keras" if is_tensorflow(name) and _KERAS_GRADIENTS.search(name) else None


def is_tensorflow(name: str) -> bool:
    return name.partition(".")[0] in TENSORFLOW_PACKAGES


def is_data_package(name: str) -> bool:
    return name.partition(".")[0] in DATA_PACKAGES


@cache
def gives_data(name: str) -> bool:
    return _GIVES_DATA.search(name) is not None


@cache
def makes_variables(name: str) -> bool:
    return _MAKES_VARIABLES.search(name) is not None


@cache
def takes_an_arg_scope(name: str) -> bool:
    return _SLIM_LAYER.search(name) is not None


@cache
def makes_an_object(name: str) -> bool:
    return name.rpartition(".")[2][:1].isupper() or _LOADS_A_LAYER.search(name) is not None


@cache
def caches_variables(name: str) -> bool:
    return re.search(r"static_\w*rnn$|_seq2seq$|model_with_buckets$", name) is not None


@cache
def traits_of(name: str) -> Trait:
    patterns = (
        (_QUIET_LOOP, Trait.QUIET_LOOP),
        (_LOOP, Trait.LOOP),
        (_BRANCH, Trait.BRANCH),
        (_SYMBOLIC, Trait.SYMBOLIC),
        (_SIDE_BY_SIDE, Trait.SIDE_BY_SIDE),
        (_UNRECORDED, Trait.UNRECORDED),
    )
    return next((trait for pattern, trait in patterns if pattern.search(name)), NO_TRAITS)
