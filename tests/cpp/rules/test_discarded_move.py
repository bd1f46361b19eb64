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
namespace io { torch::Tensor image(); }
void show(const torch::Tensor& t) { use(t.data_ptr()); }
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
        "using io::image; auto x = image();",
        "Batch batch; auto x = batch.data;",
        "auto script = torch::jit::load(path); auto x = script.forward({}).toTensor();",
        "std::vector<torch::Tensor> all; auto x = all[0];",
        "Net net; net->to(device); auto x = net(read());",
    ],
)
def test_the_copy_is_assigned(cpp, declaration):
    cpp.changes(function(f"{declaration}\nx.to(device);\nuse(x);"), "x.to(", "x = x.to(")


LOADER = "auto loader = torch::data::make_data_loader(data, 8);"
STEP = "x.to(device); y.to(device); torch::nll_loss(net->forward(x), y).backward();"
NET = """
struct Net : torch::nn::Module {
  Net() : fc(register_module("fc", torch::nn::Linear(2, 2))), b(register_buffer("b", torch::ones(2))) {}
  torch::Tensor forward(torch::Tensor in) { return fc(in) + b; }
  torch::nn::Linear fc;
  torch::Tensor b;
};
"""


def training(loop, before=NET, move="net->to(device);"):
    start = f"auto net = std::make_shared<Net>(); {move} {LOADER}"
    return f"{before}void run(torch::Device device) {{\n{start}\n{loop}\n}}"


@pytest.mark.parametrize("batch", ["auto& batch", "const auto& batch", "torch::data::Example<>& batch"])
def test_the_parts_of_a_batch_are_tensors(cpp, batch):
    code = training(f"for ({batch} : *loader) {{ auto x = batch.data, y = batch.target; {STEP} }}")
    cpp.changes(code, "x.to(device); y.to(", "x = x.to(device); y = y.to(")


def test_a_batch_is_moved_unless_it_is_const(cpp):
    step = "b.data.to(device); b.target.to(device); torch::nll_loss(net->forward(b.data), b.target);"
    assert cpp.found(RULE, training(f"for (const auto& b : *loader) {{ {step} }}")) == [None, None]
    code = training(f"for (auto& b : *loader) {{ {step} }}")
    cpp.changes(code, "b.data.to(device); b.target", "b.data = b.data.to(device); b.target = b.target")


def test_a_loader_is_followed_into_a_template(cpp):
    loop = f"for (auto& batch : loader) {{ auto x = batch.data, y = batch.target; {STEP} }}"
    train = (
        f"template <class L> void train(std::shared_ptr<Net> net, L& loader, at::Device device) {{ {loop} }}"
    )
    call = "train(net, *loader, device);"
    assert cpp.found(RULE, training(call, NET + train)) == ["safe", "safe"]
    assert cpp.found(RULE, training(call, NET + train, move="")) == ["unsafe", "unsafe"]
    assert cpp.found(RULE, training(call + "train(net, other, device);", NET + train)) == [None, None]


def test_a_batch_may_hold_a_type_of_the_project(cpp):
    loop = "for (auto& batch : *loader) { batch.data.to(device); use(batch.data); }"
    assert cpp.found(RULE, training(loop, NET + "struct Graph { void to(at::Device d); };")) == [None]


@pytest.mark.parametrize(
    "rest",
    [
        "auto y = x * 2; y = y.cpu(); show(y);",
        "use(x + other.to(device), other.size(0));",
        "auto y = other.to(device); use(x + y);",
        "use(x + torch::ones({2}, x.options()));",
        "float sum = x.sum().item<float>(); use(other * sum);",
    ],
)
def test_what_it_meets_is_on_the_device(cpp, rest):
    cpp.changes(function(f"x.to(device); {rest}", "Image x, Image other"), "x.to(", "x = x.to(")


def test_a_move_relies_on_the_one_that_brings_the_result_back(cpp):
    body = "x.to(device); auto y = x * 2; y.cpu(); show(y);"
    assert cpp.found(RULE, function(body, "Image x")) == ["safe", "safe"]
    assert cpp.found(RULE, function(body.replace("auto", "const auto"), "Image x")) == ["unsafe", None]


def test_a_caller_may_need_the_result_on_the_host(cpp):
    moved = "at::Tensor moved(at::Tensor x, at::Device d) { x.to(d); return x; }\n"
    assert cpp.found(RULE, moved + function("use(moved(read(), device));")) == ["safe"]
    assert cpp.found(RULE, moved + function("show(moved(read(), device));")) == ["unsafe"]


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
        function("x.to(device 3); use(x);", "Image x"),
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
        function("x.to(device); use(torch::nn::Linear(2, 2)(x));", "Image x"),
        function("x.to(device); use(torch::nn::Linear(2, 2)->forward(x));", "Image x"),
        function("auto flat = x.view(-1); x.to(device); flat.zero_(); use(x);", "Image x"),
        function("auto f = [&] { return x.data_ptr(); }; x.to(device); use(f(), x);", "Image x"),
        function("x.to(device); x.add_(1);", "Image x"),
        function("auto w = torch::ones({2}, torch::requires_grad()); w.to(device); use(w);"),
        function("auto y = torch::ones({2}); x.to(device); use(x + y);", "Image x"),
        function("Net net; x.to(device); auto y = x * 2; use(net(y));", "Image x"),
        function("Net net; net->to(torch::kDouble); x.to(device); use(net(x));", "Image x"),
        function("x.to(device); show(x * 2);", "Image x"),
        function("x.to(device); use(x + y.cpu());", "Image x, Image y"),
        function("x.to(device); auto [top, index] = x.max(0); use(index.data_ptr());", "Image x"),
        function("x.to(device); for (auto row : x.unbind()) use(row.data_ptr());", "Image x"),
        function("at::Device cpu(at::kCPU); auto y = x.to(cpu); x.to(device); use(x + y);", "Image x"),
        function("auto o = torch::dtype(torch::kLong); x.to(device); use(x + torch::ones(2, o));", "Image x"),
        function("x.to(device); if (flag) y = y.to(device); use(x + y);", "Image x, Image y"),
        function("Net net; net->to(device); x.to(device); net(x);", "Image x")
        + "at::Tensor NetImpl::forward(at::Tensor in) { return in + torch::ones(2); }",
        function("x.to(device); use(x.cpu(), x.data_ptr());", "Image x"),
        function("x.to(device); use((x + y).cpu());", "Image x, Frozen y"),
        function("auto y = x * 2; x.to(device); use(x + y);", "Image x"),
        function("auto sum = torch::zeros(2); x.to(device); sum = sum + x;", "Image x"),
        function("auto y = x.to(device); x.cpu(); use(x + y);", "Image x"),
        function(
            "auto m = torch::jit::load(p); Inputs all; x.to(device); all.push_back(x); m.forward(all);",
            "Image x",
        ),
        "struct A { torch::Tensor x; void run(torch::Device d) { this->x.to(d); } };",
    ],
)
def test_a_doubt_makes_the_fix_unsafe(cpp, code):
    assert cpp.found(RULE, code) == ["unsafe"]


def test_tensors_that_meet_move_together(cpp):
    body = "x.to(device);\ny.to(device);\nuse(x + y);"
    assert cpp.found(RULE, function(body, "Image x, Image y")) == ["safe", "safe"]
    assert cpp.found(RULE, function(body, "Image x, Frozen y")) == ["unsafe", None]
    assert cpp.found(RULE, function("auto y = make();" + body, "Image x")) == ["unsafe", None]
    ignored = body.replace("y.to(device);", "y.to(device);  // torchmod: ignore")
    assert cpp.found(RULE, function(ignored, "Image x, Image y")) == ["unsafe"]
