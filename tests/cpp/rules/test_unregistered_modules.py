import pytest
from libtorch import HEADER

RULE = "unregistered-modules"
USING = "using namespace torch::nn;\n"
REGISTER = 'register_module("fc", fc);'
BUILD, WRAPPED = "fc = Linear(2, 3);", 'fc = register_module("fc", Linear(2, 3));'
NULL = "Linear fc{nullptr};"
SPLIT = {
    "include/net.h": f"{HEADER}{USING}struct Net : Module {{\n  Net();\n  Linear fc;\n}};\n",
    "src/net.cpp": '#include "net.h"\nNet::Net() : fc(2, 3) {\n}\n',
}


def net(body, base="Module", before=""):
    return f"{USING}{before}\nstruct Net : {base} {{\n{body}\n}};"


@pytest.mark.parametrize(
    ("before", "base", "layer"),
    [
        ("", "torch::nn::Module", "torch::nn::Linear"),
        ("namespace nn = torch::nn;", "public nn::Module", "nn::Linear"),
        ("using namespace torch;", "nn::Module", "nn::Linear"),
        ("using torch::nn::Module; using Dense = torch::nn::Linear;", "Module", "Dense"),
        ("typedef torch::nn::Module Base; typedef torch::nn::Linear Dense;", "Base", "Dense"),
        ("namespace a { struct Base : torch::nn::Module {}; }", "a::Base", "torch::nn::Linear"),
        (
            "struct BlockImpl : torch::nn::Module { BlockImpl(int, int) { register_buffer(n, t); } };\n"
            "TORCH_MODULE(Block);",
            "torch::nn::Module",
            "Block",
        ),
    ],
)
def test_a_layer_of_the_initialiser_list_is_registered(cpp, before, base, layer):
    code = f"{before}\nstruct Net : {base} {{\n  Net() : fc(2, 3) {{}}\n  {layer} fc;\n}};"
    cpp.changes(code, "fc(2, 3) {}", f"fc(2, 3) {{ {REGISTER}}}")


@pytest.mark.parametrize(
    "body",
    [
        f"Net() {{ {BUILD} }} {NULL}",
        f"Net() : fc(nullptr) {{ this->{BUILD} }} Linear fc;",
        f"Net(bool b) {{ if (b) {BUILD} }} Linear fc = nullptr;",
        f"Net(bool b) {{ if (b) {{ {BUILD} }} else {{ {BUILD} }} }} {NULL}",
        f"Net() {{ {BUILD} }} Net(int) {{ {BUILD} }} Net(bool) {{}} {NULL}",
        f"Net() {{ {BUILD} }} Net(Net&&) = default; Net(const Net&) = delete; {NULL}",
        f"Net() {{ build(); }} void build() {{ {BUILD} }} {NULL}",
        f"Net() {{\n#ifdef WIDE\n{BUILD}\n#endif\n}} {NULL}",
        f"Net() {{ {BUILD} init::zeros_(fc->bias); }} {NULL} auto f() {{ return fc ? fc(x) : x; }}",
    ],
)
def test_an_assigned_layer_is_registered_where_it_is_built(cpp, body):
    cpp.changes(net(body), BUILD, WRAPPED)


def test_the_new_lines_follow_the_others_in_the_layout_of_the_file(cpp):
    old = '\t\tregister_module("a", a);  // first\n'
    code = net(
        f"\tNet() : a(1, 2), fc(2, 3), drop(0.5) {{\n{old}\t\tto(d);\n\t}}\n\tLinear a, fc;\n\tDropout drop;"
    )
    cpp.changes(code, old, f'{old}\t\t{REGISTER}\n\t\tregister_module("drop", drop);\n')


def test_each_constructor_registers_but_one_that_delegates(cpp):
    body = (
        "Net() : Net(2) {}\nNet(int n) : fc(n, 3) { a(); }\nNet(int n, int k) : fc(n, k) { a(); }\nLinear fc;"
    )
    cpp.changes(net(body), "{ a(); }", f"{{ {REGISTER} a(); }}")


@pytest.mark.parametrize("size", ["static_cast<int>(n)", "(int)n", "sizes.size()"])
def test_a_size_is_no_layer_that_may_be_empty(cpp, size):
    built = f"BatchNorm1d({size})"
    cpp.changes(
        net(f"Net() {{ bn = {built}; }} BatchNorm1d bn = nullptr;"), built, f'register_module("bn", {built})'
    )


def test_a_program_that_writes_its_checkpoint_may_load_it(cpp):
    use = "\nvoid f(std::shared_ptr<Net> n) { torch::save(n, path); torch::load(n, path); }"
    cpp.changes(net(f"Net() {{ {BUILD} }} {NULL}") + use, BUILD, WRAPPED)


def test_two_containers_with_one_layer_would_train_it_twice(cpp):
    body = (
        "Net() { Linear l(2, 2); a = Sequential(l); b = Sequential(l); } Sequential a{nullptr}, b{nullptr};"
    )
    assert cpp.found(RULE, net(body)) == ["unsafe", "unsafe"]


def test_a_copy_that_is_left_to_the_compiler_needs_nothing(cpp):
    assert cpp.found(RULE, net("Net() : fc(2, 3) {} Net(const Net&) = default; Linear fc;")) == ["safe"]


def test_a_parameter_may_hide_the_member(cpp):
    cpp.changes(net("Net(int fc) : fc(fc, 3) { }\nLinear fc;"), "{ }", '{ register_module("fc", this->fc); }')


def test_a_cloneable_registers_in_reset(cpp):
    cpp.changes(
        net(f"Net() {{ reset(); }} void reset() override {{ {BUILD} }} {NULL}", "Cloneable<Net>"),
        BUILD,
        WRAPPED,
    )
    for body in (f"Net() {{ {BUILD} }} {NULL}", "Net() : fc(2, 3) {} Linear fc;"):
        assert cpp.found(RULE, net(body + " void reset() override {}", "Cloneable<Net>")) == [None]


def test_a_container_is_registered_by_the_constructor_that_fills_it(cpp):
    body = "Net() {}\nNet(int n) { fc->push_back(Linear(n, n)); }\nSequential fc, unused;"
    cpp.changes(net(body), "{ fc->", f"{{ {REGISTER} fc->")


def test_a_container_is_registered_where_it_replaces_its_empty_default(cpp):
    built = "Sequential(Linear(n, n), ReLU())"
    code = net(f"Net() {{}}\nNet(int n) {{ all = {built}; }}\nSequential all;")
    cpp.changes(code, built, f'register_module("all", {built})')


def test_a_layer_is_followed_into_a_function_of_the_project(cpp):
    fill = "void fill(int n, Sequential& layers) { layers->push_back(Linear(n, n)); }"
    cpp.changes(net("Net() { fill(2, fc); } Sequential fc;", before=fill), "{ fill", f"{{ {REGISTER} fill")


def test_the_layers_of_a_vector_are_numbered(cpp):
    body = "Net() { for (int n : {1, 2}) all.push_back(Linear(n, n)); }\nstd::vector<Linear> all;"
    body += "\nauto f(at::Tensor x) { return all[0]->forward(all.back()(x)); }"
    cpp.changes(
        net(body), "Linear(n, n)", 'register_module("all_" + std::to_string(all.size()), Linear(n, n))'
    )


@pytest.mark.parametrize(("path", "more"), [("", ""), ("src/net.cpp", "torch::Tensor read();")])
def test_a_constructor_in_another_file(cpp, path, more):
    source = SPLIT["src/net.cpp"] + more
    cpp.apply(SPLIT | {"src/net.cpp": source}, path)
    assert cpp.read("src/net.cpp") == source.replace("{\n", f"{{\n  {REGISTER}\n")
    assert cpp.read("include/net.h") == SPLIT["include/net.h"]


def test_a_constructor_that_is_not_found_may_register_anything(cpp):
    assert cpp.found(RULE, {"net.h": SPLIT["include/net.h"].replace("fc;", "fc{2, 3};")}) == []


def test_classes_of_one_name_in_two_programs_are_told_apart(cpp):
    right = {f"b/{name}": code.replace("3) {\n", f"3) {{ {REGISTER}\n") for name, code in SPLIT.items()}
    cpp.apply({f"a/{name}": code for name, code in SPLIT.items()} | right)
    assert [cpp.read(f"{letter}/src/net.cpp").count(REGISTER) for letter in "ab"] == [1, 1]


def test_a_module_with_a_private_base_cannot_be_registered(cpp):
    block = "class BlockImpl : Module { void f() { register_buffer(s, t); } }; TORCH_MODULE(Block);"
    assert cpp.found(RULE, net("Net() {} Block block;", before=block)) == [None]


def test_macros_in_a_class_are_worked_around(cpp):
    code = net("  Q_OBJECT\n  Net() : fc(2, 3) { }\n  TORCH_ARG(int, n) = 1;\n  NO_COPY(Net)\n  Linear fc;")
    cpp.changes(code.replace("struct", "struct MY_API"), "{ }", f"{{ {REGISTER} }}")


@pytest.mark.parametrize(
    "code",
    [
        net(f"Net() : fc(2, 3) {{ {REGISTER} }} Linear fc;"),
        net('Net() : fc(register_module("other", Linear(2, 3))) {} Linear fc;'),
        net('Net() {} Linear fc = register_module("other", Linear(2, 3));'),
        net(f"Net() {{ {WRAPPED} }} {NULL}"),
        net(f"Net() {{ auto a = register_module(name, Linear(2, 3)); fc = a; }} {NULL}"),
        net(f"Net() {{ Linear a(2, 3); register_module(name, a); fc = a; }} {NULL}"),
        net(f"Net() {{ fc = add(2); }} auto add(int n) {{ return register_module(s, Linear(n)); }} {NULL}"),
        net("Net() : a(1, 2), fc(a) { register_module(s, a); } Linear a, fc;"),
        net("Net() : fc(2, 3) { add(); } void add() { register_module(s, this->fc); } Linear fc;"),
        net("Net() : fc(2, 3) { add(); } void add(); Linear fc;"),
        net("Net() : fc(2, 3) { adopt(*this, fc); } Linear fc;"),
        net("Net() : fc(2, 3) { for (auto& m : {fc}) register_module(s, m); } Linear fc;"),
        net("Net() : fc(2, 3) { all->push_back(fc); register_module(s, all); } Linear fc; ModuleList all;"),
        net("Net() : fc(2, 3), all(fc, ReLU()) { register_module(s, all); } Linear fc; Sequential all;"),
        net('Net() : fc(2, 3) { register_parameter("w", fc->weight); } Linear fc;'),
        net("Net() : fc(2, 3) {\n  ADD_LAYER(fc)\n} Linear fc;"),
        net("Net() : fc1(2, 3) { ADD(1); } Linear fc1;", before="#define ADD(n) register_module(#n, fc##n)"),
        net("Net() : fc(2, 3) {} Linear fc;") + f"\nstruct Big : Net {{ Big() {{ {REGISTER} }} }};",
        net("Net() : fc(2, 3) {} Linear fc;") + "\nvoid f(Net& n) { n.register_module(s, n.fc); }",
        net("Net() { all.push_back(register_module(s, Linear(2, 3))); } std::vector<Linear> all;"),
        net(
            "Net() { all.push_back(Linear(2, 3)); register_module(s, all.back()); } std::vector<Linear> all;"
        ),
        net("Net() { Linear a(2, 3); all.push_back(a); register_module(s, a); } std::vector<Linear> all;"),
        net("Net() { all.push_back(Linear(2, 3)); for (auto& a : all) adopt(a); } std::vector<Linear> all;"),
        net("Net() : fc(2, 3) { add(fc); } void add(Linear a) { register_module(s, a); } Linear fc;"),
        net(f"Net(Sequential all) {{ all->push_back(fc = Linear(2, 3)); }} {NULL}"),
        net(f"Net() {{}} {NULL}"),
        net("Net() {} ReLU relu; MaxPool2d pool{2};"),
        net("Net() {} Act act;", before="struct ActImpl : Module {}; TORCH_MODULE(Act);"),
        net("Net(Linear& a) : fc(a) {} Linear& fc; Module* parent;"),
        net("Net() {} static Linear fc;"),
        net("Net() : fc(2, 3) {} Linear fc;", "Other"),
        "struct Linear {}; struct Net : torch::nn::Module { Net() : fc(2, 3) {} Linear fc; };",
        "namespace my { struct Module {}; struct A : Module { A() : fc(2, 3) {} torch::nn::Linear fc; }; }",
    ],
)
def test_what_may_be_registered_or_needs_no_registration_stays(cpp, code):
    assert cpp.found(RULE, code) == []


@pytest.mark.parametrize(
    "code",
    [
        net("Net() : fc(make()) {} Linear fc;", before="Linear make() { return Linear(2, 3); }"),
        net(f"Net() {{ Linear a(2, 3); fc = a; }} {NULL}"),
        net("Net() { auto a = register_module(s, Linear(2, 3)); all->push_back(a); } Sequential all;"),
        net("Net() : fc(2, 3) { adopt_all(*this); } Linear fc;"),
        net("Net() : fc(2, 3) { ADOPT_ALL(); } Linear fc;"),
        net("Net() : fc(2, 3) { fc->to(torch::kCPU); } Linear fc;"),
        net("Net() : fc(2, 3) {} void sync(at::Tensor w) { fc->weight.data().copy_(w); } Linear fc;"),
        net("Net() : fc(2, 3) {} auto f(at::Tensor x) { return fc(x).detach(); } Linear fc;"),
        net("Net() : fc(2, 3) { fc->eval(); } Linear fc;"),
        net("Net() : fc(2, 3) { fc->weight.set_requires_grad(false); } Linear fc;"),
        net("Net() : fc(2, 3) { fc->weight = shared; } Linear fc;"),
        net("Net() : fc(2, 3) { torch::load(fc, path); } Linear fc;"),
        net("Net() : fc(2, 3) { for (auto& m : modules(false)) init(m); } Linear fc;"),
        net("Net() : fc(2, 3) {} auto f(at::Tensor x) { torch::NoGradGuard g; return fc(x); } Linear fc;"),
        net("Net() : a(1, 2), all(a, Linear(2, 3)) { register_module(s, a); } Linear a; Sequential all;"),
        net("Net() : fc(2, 3) {} Linear fc;") + "\nvoid f(Net& n) { train(n.fc->parameters()); }",
        net("Net() : fc(2, 3) {} Linear fc;") + "\nvoid f(std::shared_ptr<Net> n) { torch::load(n, path); }",
    ],
)
def test_a_doubt_makes_the_fix_unsafe(cpp, code):
    assert cpp.found(RULE, code) == ["unsafe"]


@pytest.mark.parametrize(
    "body",
    [
        "Linear fc{2, 3};",
        "Net() { all.emplace_back(2, 3); register_buffer(s, t); } std::vector<Linear> all;",
        "Net(Linear teacher) : fc(std::move(teacher)) {} Linear fc;",
        f"Net(Linear teacher = nullptr) {{ fc = teacher; }} {NULL}",
        "Net() : fc(make()) {} static Linear make() { return nullptr; } Linear fc;",
        f"Net(bool b) {{ Linear a = nullptr; if (b) a = Linear(2, 3); fc = a; }} {NULL}",
        "Net() = default; Linear fc{2, 3};",
        "Net() : fc(2, 3) {} LinearImpl fc;",
        "Net(bool b) : fc(b ? Linear(2, 3) : nullptr) {} Linear fc;",
        "Net() : fc(2, 3) {} void grow() { fc = Linear(4, 3); } Linear fc;",
        f"Net(bool b) : fc(1, 1) {{ if (b) {BUILD} }} Linear fc;",
        f"Net() {{ for (;;) {BUILD} }} {NULL}",
        f"Net() {{ {BUILD} {BUILD} }} {NULL}",
        f"Net() {{}} void build() {{ {BUILD} }} {NULL}",
        f"Net() {{ build(); build(); }} void build() {{ {BUILD} }} {NULL}",
        'Net() : a(1, 2), fc(2, 3) { register_module("fc", a); } Linear a, fc;',
        'Net() : fc1(2, 3) { register_module("fc" + std::to_string(1), Linear(2, 2)); } Linear fc1;',
        "Net() : fc(2, 3) {} Net(const Net& other) : Module(other), fc(2, 3) {} Linear fc;",
        "Net() {}\n#ifdef WIDE\nLinear fc{2, 3};\n#endif",
        "Net() : fc(2, 3) { int n = WITH 3; } Linear fc;",
    ],
)
def test_no_fix_where_registering_would_throw_go_stale_or_not_compile(cpp, body):
    assert set(cpp.found(RULE, net(body))) == {None}
