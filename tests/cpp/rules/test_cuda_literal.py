import pytest
from libtorch import CHECK, CHOICE, HEADER

RULE = "cuda-literal"
INDEXED = f"{CHECK} ? torch::Device(torch::kCUDA, n) : torch::Device(torch::kCPU)"
MOVE = "x = x.to(torch::kCUDA);"


def function(body, before=""):
    return f"{before}\nvoid run(torch::Tensor x, int n, bool flag) {{\n{body}\n}}"


@pytest.mark.parametrize(
    "body",
    [
        MOVE,
        "torch::Device device(torch::kCUDA);",
        "torch::Device device{torch::kCUDA};",
        "const torch::Device device = torch::kCUDA;",
        "auto device = torch::Device(torch::kCUDA); x = x.to(device);",
        "torch::DeviceType kind; kind = torch::kCUDA;",
        "auto y = torch::ones({2}, torch::kCUDA);",
        "auto y = torch::ones({2}, torch::dtype(torch::kFloat).device(torch::kCUDA));",
        "auto options = torch::TensorOptions().device(torch::kCUDA);",
        'auto module = torch::jit::load("a.pt", torch::kCUDA);',
        "auto y = torch::from_blob(p, {2}, torch::kByte).div(255).to(torch::kCUDA);",
        f"if (n % 10 == 0) {{ {MOVE} }}",
        f"for (int i = 0; i < n; ++i) if (i > 0) {MOVE}",
        f"if (x.dim() == 3) {MOVE}",
        f"{MOVE}\nif (flag) {{ {MOVE} }}",
        f"torch::cuda::manual_seed_all(0);\n{MOVE}",
        f"if (n != 2) return;\n{MOVE}",
        f"for (int i = 0; i < n; ++i) {{ {MOVE} }}",
        f"std::cout << {CHECK};\n{MOVE}",
        f"try {{ {MOVE} }} catch (const c10::Error& e) {{ return; }}",
    ],
)
def test_a_constant_becomes_a_choice(cpp, body):
    cpp.changes(function(body), "torch::kCUDA", CHOICE)


@pytest.mark.parametrize(
    ("before", "gpu", "cpu"),
    [
        ("", "at::kCUDA", "at::kCPU"),
        ("", "c10::DeviceType::CUDA", "c10::DeviceType::CPU"),
        ("", "::torch::kCUDA", "::torch::kCPU"),
        ("namespace th = torch;", "th::kCUDA", "th::kCPU"),
        ("using namespace torch;", "kCUDA", "kCPU"),
        ("using torch::kCUDA;", "kCUDA", "torch::kCPU"),
    ],
)
def test_the_cpu_is_spelled_as_cuda_was(cpp, before, gpu, cpu):
    cpp.changes(function(f"x = x.to({gpu});", before), f"({gpu})", f"({CHECK} ? {gpu} : {cpu})")


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("x = x.cuda();", "cuda()", f"to({CHOICE})"),
        ("x = torch::ones({2}).t().cuda().sum();", "cuda()", f"to({CHOICE})"),
        ("x = torch::normal(0, 1, {2}).flip(0).cuda();", "cuda()", f"to({CHOICE})"),
        ('x = x.to("cuda");', '"cuda"', f'{CHECK} ? "cuda" : "cpu"'),
        ("torch::Device d(torch::kCUDA, n);", "torch::kCUDA, n", INDEXED),
        ("auto o = x.options().device(torch::kCUDA, n);", "torch::kCUDA, n", INDEXED),
        ("x = x.to(torch::Device(torch::kCUDA, n));", "torch::Device(torch::kCUDA, n)", INDEXED),
        ('torch::Device d("cuda:1");', '"cuda:1"', f'{CHECK} ? "cuda:1" : "cpu"'),
        (f"auto d = {CHOICE};\nx = x.cuda();", ".cuda()", f".to({CHOICE})"),
    ],
)
def test_methods_indices_and_strings(cpp, body, old, new):
    cpp.changes(function(body), old, new)


def test_a_member_is_chosen_where_it_is_initialised(cpp):
    code = "struct A { A() : d(torch::kCUDA) {} torch::Device d; torch::Device e{torch::kCUDA}; };"
    cpp.changes(code, "torch::kCUDA", CHOICE)


@pytest.mark.parametrize(
    "code",
    [
        "torch::Device device(torch::kCUDA);",
        function(
            "train(x, torch::kCUDA);", "void train(at::Tensor x, at::Device device) { x = x.to(device); }"
        ),
    ],
)
def test_a_global_or_an_argument_becomes_a_choice(cpp, code):
    cpp.changes(code, "torch::kCUDA", CHOICE)


def test_a_switch_for_the_device_stays_beside_a_fault(cpp):
    assert cpp.found(RULE, function(f'{MOVE}\nif (name == "gpu") {MOVE}')) == ["safe"]


def test_the_accelerator_as_target(cpp):
    chosen = (
        "at::accelerator::deviceCount() > 0 ? at::accelerator::getAccelerator(true).value() : torch::kCPU"
    )
    cpp.changes(function(MOVE), "torch::kCUDA", chosen, target="accelerator")


def test_a_program_with_its_own_test_for_cuda_keeps_to_cuda(cpp):
    code = function(MOVE) + "bool on_gpu(torch::Tensor x) { return x.is_cuda(); }\n"
    cpp.changes(
        code, "torch::kCUDA", "torch::cuda::is_available() ? torch::kCUDA : torch::kCPU", target="accelerator"
    )


@pytest.mark.parametrize(
    "body",
    [
        f"auto d = {CHOICE};",
        "auto d = flag ? torch::kCUDA : torch::kCPU;",
        f"if (flag) {{ {MOVE} }}",
        f"if (flag) {{ }} else {MOVE}",
        f"switch (n) {{ case 1: {MOVE} }}",
        "if (n >= 0) x = x.to(torch::Device(torch::kCUDA, n));",
        f"if (n % 2 && {CHECK}) {MOVE}",
        "#define Check(x) if (!(x)) throw 1\nCheck(x.cuda().defined());",
        f"if (!{CHECK}) return;\n{MOVE}",
        f"bool ok = {CHECK};\nif (!ok) {{ throw 1; }}\n{MOVE}",
        f"if (n < 0) return torch::kCPU;\n{MOVE}",
        f'TORCH_CHECK({CHECK}, "none");\n{MOVE}',
        f"assert(torch::cuda::device_count() > 0);\n{MOVE}",
        f"SKIP_WITHOUT_GPU();\n{MOVE}",
        "for (int i = 0; i < torch::cuda::device_count(); ++i) x = x.to(torch::Device(torch::kCUDA, i));",
        f"try {{ {MOVE} }} catch (...) {{ x = x.cpu(); }}",
        f"#ifdef WITH_GPU\n{MOVE}\n#endif",
        f"#if 0\n{MOVE}\n#endif",
        f"#define MOVE(x) \\\n  {MOVE}",
        f'// {MOVE}\nputs("{MOVE}"); auto s = R"(\n{MOVE})";',
        f"torch::Device d(torch::kCUDA);\nif (!{CHECK}) d = torch::kCPU;",
        "torch::Device gpu(torch::kCUDA), cpu(torch::kCPU);\nauto d = flag ? gpu : cpu;",
        f"torch::Device d(torch::kCUDA);\nif ({CHECK}) {{ x = x.to(d); }}",
        "flag = x.device().type() == torch::kCUDA;",
        "flag = x.device() != torch::Device(torch::kCUDA, 0);",
        "switch (x.device().type()) { case torch::kCUDA: break; }",
        "TORCH_CHECK(x.device() == torch::kCUDA);",
        "ASSERT_TRUE(x.to(torch::kCUDA).is_cuda());",
        "for (auto d : {torch::kCPU, torch::kCUDA}) x = x.to(d);",
        "std::vector<torch::Device> all{torch::kCUDA};",
        "launch<torch::kCUDA>(x);",
        "at::autocast::set_autocast_enabled(at::kCUDA, true);",
        "c10::DeviceGuard guard(torch::kCUDA);",
        "x = torch::from_blob(p, {2}, torch::kCUDA);",
        "x = torch::from_blob(p, {2}, torch::TensorOptions().device(torch::kCUDA));",
        "x = x.to(other::kCUDA);",
        "x = x.to(kCUDA);",
        "struct Flags { bool cuda(); } flags; flag = flags.cuda();",
    ],
)
def test_what_is_conditional_or_no_placement_stays(cpp, body):
    assert cpp.found(RULE, function(body)) == []


def test_a_function_is_conditional_if_all_its_callers_are(cpp):
    guarded = f"\nint main() {{ if ({CHECK}) run(x, 1, true); }}"
    assert cpp.found(RULE, function(MOVE) + guarded) == []
    assert cpp.found(RULE, function(MOVE) + guarded + "\nvoid other() { run(x, 1, true); }") == ["safe"]


@pytest.mark.parametrize(
    "code",
    [
        function("auto y = batch.data.cuda();"),
        function("auto d = torch::kCUDA; flag = x.device().type() == d;"),
        function("train(torch::kCUDA);", "void train(torch::Device device);"),
        function(f"{MOVE} consume(x.data_ptr<float>());"),
        function(f"{MOVE} blur_cuda(x);"),
        function("auto kind = torch::kCUDA; x = x.to(torch::Device(kind, 1));"),
        function("torch::Device d(torch::kCUDA); d.set_index(1);"),
        function("x = x.pin_memory().cuda();"),
        "torch::Tensor read() { float p[2]{}; return torch::from_blob(p, {2}).cuda(); }",
        f"TEST(Net, RunsOnGpu) {{ {MOVE} }}",
        'torch::Device device(torch::kCUDA);\nint main() { setenv("CUDA_VISIBLE_DEVICES", "1", 1); }',
        "torch::Device pick() { return torch::kCUDA; }",
        "void train(torch::Device device = torch::kCUDA) {}",
        "torch::Tensor to_gpu(torch::Tensor x) { return x.cuda(); }",
    ],
)
def test_a_doubt_makes_the_fix_unsafe(cpp, code):
    assert cpp.found(RULE, code) == ["unsafe"]


@pytest.mark.parametrize(
    "code",
    [
        "constexpr auto kind = torch::kCUDA;",
        "constexpr torch::DeviceType kind() { return torch::kCUDA; }",
        "struct A { static const torch::DeviceType kind = torch::kCUDA; };",
        function("const auto kind = torch::kCUDA; launch<kind>(x);"),
        function("const auto kind = torch::kCUDA; auto f = [] { return torch::ones(1, kind); };"),
        function("x = x.to({torch::kCUDA, 1});"),
        function("auto o = torch::device(torch::kCUDA); x = torch::from_blob(p, {2}, o);"),
        function("x = x.to(torch::kCUDA) WITH 3 @;"),
    ],
)
def test_no_fix_where_a_choice_would_not_compile_or_would_lie(cpp, code):
    assert cpp.found(RULE, code) == [None]


@pytest.mark.parametrize(
    "before",
    [
        "#include <cuda_runtime.h>",
        "#include <ATen/cuda/CUDAContext.h>",
        "TORCH_LIBRARY_IMPL(ops, CUDA, m) {}",
    ],
)
def test_a_file_that_is_written_for_cuda_stays(cpp, before):
    assert cpp.found(RULE, function(MOVE, before)) == []


def test_tensors_that_may_feed_a_kernel_get_no_safe_fallback(cpp):
    cpp.write({"kernels.cu": "void launch(torch::Tensor x) { add<<<1, 1>>>(x.cuda()); }"})
    assert cpp.found(RULE, function(f"{MOVE} launch(x);")) == ["unsafe"]


def test_the_header_of_the_check_is_added_once(cpp):
    code = "#include <torch/script.h>  // jit\r\n#include <vector>\r\n" + function(MOVE + MOVE)
    cpp.apply({"main.cpp": code.encode()})
    assert cpp.read() == code.replace("jit\r\n", "jit\r\n#include <torch/cuda.h>\r\n").replace(
        "torch::kCUDA", CHOICE
    )


def test_a_file_that_links_only_aten_gets_no_fix(cpp):
    code = "#include <ATen/ATen.h>\nvoid run(at::Tensor x) { x = x.to(at::kCUDA); }"
    assert cpp.found(RULE, {"main.cpp": code}) == [None]


def test_a_file_that_cannot_be_parsed_at_all_gets_no_fix(cpp):
    assert cpp.found(RULE, "main(x.to(torch::kCUDA){(;r,::kCUDA;") == [None]


def test_an_include_guard_is_no_condition(cpp):
    code = f"// Moves.\n#ifndef A_H\n#define A_H\n{HEADER}{function(MOVE)}\n#endif\n"
    assert cpp.found(RULE, {"a.h": code}) == ["safe"]
