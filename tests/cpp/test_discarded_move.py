import pytest
from libtorch import CHOICE

RULE = "discarded-move"
TYPES = """
struct NetImpl : torch::nn::Module { torch::Tensor forward(torch::Tensor x); };
TORCH_MODULE(Net);
struct Batch { torch::Tensor data; void to(torch::Device device); };
using Image = torch::Tensor;
typedef const at::Tensor Frozen;
torch::Tensor read();
"""


def function(body, parameters=""):
    return f"{TYPES}void run(torch::Device device{parameters and ', '}{parameters}) {{\n{body}\n}}"


@pytest.mark.parametrize(
    "declaration",
    [
        "torch::Tensor x = load();",
        "at::Tensor y, x;",
        "Image x(other);",
        "using namespace torch; Tensor x;",
        "auto x = torch::randn({2, 3});",
        "auto x = read().view({-1}) / 255;",
        "const auto y = read(); auto x = y;",
        "Batch batch; auto x = batch.data;",
        "auto script = torch::jit::load(path); auto x = script.forward({}).toTensor();",
        "std::vector<torch::Tensor> all; auto x = all[0];",
        "Net net; net->to(device); auto x = net(read());",
    ],
)
def test_the_copy_is_assigned(cpp, declaration):
    cpp.changes(function(f"{declaration}\nx.to(device);\nuse(x);"), "x.to(", "x = x.to(")


def test_memory_may_be_read_once_it_is_back_on_the_host(cpp):
    body = "x.to(device); auto y = (x * 2).cpu(); use(y.data_ptr<float>());"
    cpp.changes(function(body, "Image x"), "x.to(", "x = x.to(")


def test_it_composes_with_the_choice_of_a_device(cpp):
    cpp.changes(function("x.cuda(); use(x);", "Image x"), "x.cuda()", f"x = x.to({CHOICE})")


@pytest.mark.parametrize(
    "body",
    [
        "NetImpl tensor; tensor.to(device);",
        "Net tensor; tensor->to(device);",
        "auto net = std::make_shared<NetImpl>(); net->to(device); (*net).to(device);",
        'auto x = torch::jit::load("a.pt"); x.to(device);',
        "torch::jit::script::Module x; x.to(device);",
        "Batch x; x.to(device);",
        "unknown->to(device);",
        "auto x = make(); x.to(device); x.eval();",
        "torch::Tensor x; { NetImpl x; x.to(device); } use(x);",
        "torch::Tensor x; use(x.to(device)); (void)x.to(device);",
        "torch::Tensor x; EXPECT_THROW({ x.to(device); }, c10::Error); use(x);",
    ],
)
def test_modules_and_used_results_stay(cpp, body):
    assert cpp.found(RULE, function(body)) == []


@pytest.mark.parametrize(
    "code",
    [
        function("x.to(device); use(x);", "const torch::Tensor& x"),
        function("x.to(device); use(x);", "torch::Tensor const x"),
        function("Frozen x; x.to(device); use(x);"),
        function("const auto y = read(); auto& x = y; x.to(device); use(x);"),
        function("batch.data.to(device); use(batch.data);", "const Batch& batch"),
        function("for (auto& x : all) { x.to(device); use(x); }", "const std::vector<Image>& all"),
        function("for (auto x : all) x.to(device);", "std::vector<Image> all"),
        function("auto tensor = make(); tensor.to(device); use(tensor);"),
        function("auto f = [](auto x) { x.to(device); use(x); };", "Image x"),
        function("auto [x, y] = pair; x.to(device); use(x);"),
        function("auto f = [=] { x.to(device); use(x); };", "Image x"),
        function("x[0].to(device); use(x);", "Image x"),
        function("x.t().to(device); use(x);", "Image x"),
        function("x->to(device); use(x);", "Image* x"),
        function("x.to(device);", "Image x"),
        "template <class Tensor> void run(Tensor x, torch::Device d) { x.to(d); use(x); }",
        "struct A { torch::Tensor x; void run(torch::Device d) const { x.to(d); } };",
        "struct A { at::Tensor w; A(at::Device d) { w = register_buffer(s, t); w.to(d); } };",
    ],
)
def test_no_fix_where_assigning_is_wrong_or_does_not_help(cpp, code):
    assert cpp.found(RULE, code) == [None]


@pytest.mark.parametrize(
    "code",
    [
        function("x.to(device); use(x);", "torch::Tensor& x"),
        function("x.to(torch::kHalf); use(x);", "Image x"),
        function("x.to(device); use(x.data_ptr<float>());", "Image x"),
        function("x.to(device); use(x.contiguous().data_ptr<float>());", "Image x"),
        function("x.to(device); auto y = x * 2; use(y.accessor<float, 1>());", "Image x"),
        function("x.to(device); use(x + torch::ones({2}));", "Image x"),
        function("auto flat = x.view(-1); x.to(device); flat.zero_(); use(x);", "Image x"),
        function("auto f = [&] { return x.data_ptr(); }; x.to(device); use(f(), x);", "Image x"),
        function("x.to(device); x.add_(1);", "Image x"),
        function("auto w = torch::ones({2}, torch::requires_grad()); w.to(device); use(w);"),
        function("auto y = torch::ones({2}); x.to(device); use(x + y);", "Image x"),
        function("Net net; x.to(device); auto y = x * 2; use(net(y));", "Image x"),
        "struct A { torch::Tensor x; void run(torch::Device d) { this->x.to(d); } };",
    ],
)
def test_a_doubt_makes_the_fix_unsafe(cpp, code):
    assert cpp.found(RULE, code) == ["unsafe"]


def test_tensors_that_meet_move_together(cpp):
    body = "x.to(device);\ny.to(device);\nuse(x + y);"
    assert cpp.found(RULE, function(body, "Image x, Image y")) == ["safe", "safe"]
    assert cpp.found(RULE, function(body, "Image x, Frozen y")) == ["unsafe", None]
    ignored = body.replace("y.to(device);", "y.to(device);  // torchmod: ignore")
    assert cpp.found(RULE, function(ignored, "Image x, Image y")) == ["unsafe"]
