"""What libtorch declares. `at::` and `c10::` are spelled `torch::` here."""

import re


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _sized(words: str) -> frozenset[str]:
    return frozenset(f"{word}{size}d" for word in words.split() for size in (1, 2, 3))


ROOTS = {"torch": "torch", "at": "torch", "c10": "torch", "std": "std"}
TENSOR, DEVICE, DEVICE_TYPE = "torch::Tensor", "torch::Device", "torch::DeviceType"
OPTIONS = "torch::TensorOptions"
MODULE, CLONEABLE, HOLDER = "torch::nn::Module", "torch::nn::Cloneable", "torch::nn::ModuleHolder"
SHARED, UNIQUE, VECTOR = "std::shared_ptr", "std::unique_ptr", "std::vector"
CUDA_CONSTANTS = ("torch::kCUDA", "torch::DeviceType::CUDA")
DEVICE_CONSTANTS = (*CUDA_CONSTANTS, "torch::kCPU", "torch::DeviceType::CPU", "torch::kMPS", "torch::kXPU")
SYNONYMS = {"torch::autograd::Variable": TENSOR, "torch::jit::script::Module": "torch::jit::Module"}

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

FACTORIES = _names("arange empty eye from_blob full linspace ones rand randint randn randperm tensor zeros")
"""Without a device among their arguments, these make a tensor on the host."""
FUNCTIONS = FACTORIES | _names(
    "abs argmax cat clamp dropout empty_like exp flatten full_like log log_softmax matmul max_pool2d mean mm "
    "mse_loss nll_loss ones_like rand_like randn_like relu sigmoid softmax sqrt stack sum tanh zeros_like"
)
"""Every overload of these gives a tensor."""
METHODS = _names(
    "abs add add_ argmax clamp clone contiguous cpu cuda detach div div_ exp expand fill_ flatten index log "
    "matmul mean mm mul mul_ narrow permute pow relu repeat requires_grad_ reshape select set_requires_grad "
    "sigmoid slice softmax sqrt squeeze squeeze_ sub sub_ sum t tanh to toType transpose unsqueeze "
    "unsqueeze_ view zero_"
)
"""The same, among the methods of a tensor."""
RESULTS = {
    (TENSOR, "device"): DEVICE,
    (TENSOR, "options"): OPTIONS,
    ("torch::jit::Module", "forward"): "torch::IValue",
    ("torch::IValue", "toTensor"): TENSOR,
    ("torch::jit::IValue", "toTensor"): TENSOR,
}
"""What some other methods give."""

TO_HOST = re.compile(r"\bcpu\s*\(|\bto\s*\([\w\s:(]*CPU\b")

KNOWN = frozenset(
    {
        TENSOR,
        DEVICE,
        DEVICE_TYPE,
        OPTIONS,
        MODULE,
        CLONEABLE,
        HOLDER,
        SHARED,
        UNIQUE,
        VECTOR,
        *DEVICE_CONSTANTS,
    }
    | {*SYNONYMS, "std::make_shared", "std::move", "std::array", "std::string", "torch::jit::load"}
    | {f"torch::{name}" for name in FUNCTIONS | _names("nn jit jit::Module autograd device dtype load save")}
    | {f"torch::nn::{name}{end}" for name in LAYERS | STATELESS_LAYERS for end in ("", "Impl", "Options")}
)
"""The names that `using namespace` is known to bring in."""
