"""What libtorch declares. `at::` and `c10::` are spelled `torch::` here."""


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _sized(words: str) -> frozenset[str]:
    return frozenset(f"{word}{size}d" for word in words.split() for size in (1, 2, 3))


ROOTS = {"torch": "torch", "at": "torch", "c10": "torch", "std": "std"}
TENSOR, DEVICE, DEVICE_TYPE = "torch::Tensor", "torch::Device", "torch::DeviceType"
DEVICES, OPTIONS = (DEVICE, DEVICE_TYPE), "torch::TensorOptions"
MODULE, CLONEABLE, HOLDER = "torch::nn::Module", "torch::nn::Cloneable", "torch::nn::ModuleHolder"
SHARED, UNIQUE, VECTOR = "std::shared_ptr", "std::unique_ptr", "std::vector"
SCRIPT, EXAMPLE, LOADER = "torch::jit::Module", "torch::data::Example", "torch::data::make_data_loader"
CUDA_CONSTANTS = ("torch::kCUDA", "torch::DeviceType::CUDA")
DEVICE_CONSTANTS = (*CUDA_CONSTANTS, "torch::kCPU", "torch::DeviceType::CPU", "torch::kMPS", "torch::kXPU")
SYNONYMS = {"torch::autograd::Variable": TENSOR, "torch::jit::script::Module": SCRIPT}

SIMPLE_LAYERS = _sized("Conv ConvTranspose BatchNorm InstanceNorm") | _names(
    "Linear Bilinear Embedding EmbeddingBag GroupNorm LayerNorm PReLU RReLU RNNCell GRUCell Dropout "
    "Dropout2d Dropout3d AlphaDropout FeatureAlphaDropout"
)
"""Their `forward` gives a tensor."""
CONTAINERS = _names("Sequential ModuleList ModuleDict ParameterList ParameterDict")
LAYERS = (
    SIMPLE_LAYERS
    | CONTAINERS
    | _names(
        "RNN GRU LSTM LSTMCell MultiheadAttention Transformer TransformerEncoder TransformerDecoder "
        "TransformerEncoderLayer TransformerDecoderLayer AdaptiveLogSoftmaxWithLoss"
    )
)
"""The holders of modules that have parameters, buffers or children, or that `eval()` changes."""
STATELESS_LAYERS = _sized("MaxPool AvgPool AdaptiveAvgPool AdaptiveMaxPool ReflectionPad ZeroPad") | _names(
    "ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Sigmoid Tanh Softmax LogSoftmax Softplus Flatten Identity "
    "Upsample PixelShuffle Functional MSELoss L1Loss"
)

FACTORIES = _names(
    "arange empty eye from_blob full linspace normal ones rand randint randn randperm tensor zeros"
)
"""Without a device among their arguments, these make a tensor on the CPU."""
FUNCTIONS = FACTORIES | _names(
    "abs argmax cat clamp dropout empty_like exp flatten full_like log log_softmax matmul max_pool2d mean mm "
    "mse_loss nll_loss ones_like rand_like randn_like relu sigmoid softmax sqrt stack sum tanh zeros_like"
)
MOVES, APPENDS = ("to", "cuda", "cpu"), ("push_back", "emplace_back")
NUMBERS = _names("defined dim item numel size sizes")
"""These methods give a number or several, whatever they are called on."""

_OTHERS = _names("nn jit jit::load autograd data device dtype load save")
KNOWN = frozenset(
    {TENSOR, DEVICE, DEVICE_TYPE, OPTIONS, MODULE, CLONEABLE, HOLDER, SHARED, UNIQUE, VECTOR, EXAMPLE, LOADER}
    | {*DEVICE_CONSTANTS, *SYNONYMS, SCRIPT, "std::make_shared", "std::move", "std::array", "std::string"}
    | {f"torch::{name}" for name in FUNCTIONS | _OTHERS}
    | {f"torch::nn::{name}{end}" for name in LAYERS | STATELESS_LAYERS for end in ("", "Impl", "Options")}
)
"""The names that `using namespace` is known to bring in."""
