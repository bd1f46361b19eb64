"""What a Mac does, as executable cases, each with its evidence. The notation is that of cuda_rules.py.

NO CASE HAS BEEN RUN ON A MAC. Each group states how well its expectation is grounded:
  READ    the deciding PyTorch source or MPS test was read (C++ and test_mps.py in 2.6.0, the rest in 2.13.0)
  RAN     it ran with no emulator on a build of torch that has no CUDA, as a Mac's has none
  SELF    a promise of the emulator, not a fact about MPS
"""

from runtime.emulator.cuda_rules import CPU, FAIL, Rule

MPS, F16, F32 = "mps:0", "torch.float16", "torch.float32"
NO_KERNEL = NotImplementedError

# fmt: off
GROUPS = [
    ("RAN", "torch 2.13.0+cpu", [
        ("torch.cuda.is_available(), torch.cuda.device_count(), torch.version.cuda", (False, 0, None)),
        ("torch.backends.cuda.is_built(), torch.backends.cudnn.is_available()", (False, False)),
        ("c(2).cuda()", AssertionError), ("g(2)", AssertionError), ("c(2).to('cuda:1')", AssertionError),
        ("nn.Linear(2, 2).cuda()", AssertionError), ("torch.cuda.synchronize()", AssertionError),
        ("torch.cuda.current_device()", AssertionError), ("torch.cuda.FloatTensor(2)", TypeError),
        ("c(2).type('torch.cuda.FloatTensor')", FAIL), ("cuda_default()", TypeError),
        ("torch.Generator('cuda')", FAIL), ("reload(c(2), 'cuda:0')", FAIL),
        ("torch.cuda.manual_seed_all(0); torch.cuda.empty_cache(); torch.cuda.memory_allocated()", 0),
        ("torch.amp.GradScaler('cuda').is_enabled()", False),
    ]),
    ("READ", "torch/mps/__init__.py; torch/accelerator/__init__.py and _utils.py; MPSGuardImpl.h "
             "deviceCount, getDevice, record, elapsedTime; MPSAllocator.mm allocate gives device 0 "
             "whatever is asked for", [
        ("torch.backends.mps.is_available(), torch.mps.is_available(), torch.mps.device_count()",
         (True, True, 1)),
        ("a = torch.accelerator; a.current_accelerator(), a.device_count(), a.current_device_index()",
         ("mps", 1, 0)),
        ("torch.get_device_module().__name__", "torch.mps"), ("c(2).to(0)", MPS), ("c(2).to('mps:3')", MPS),
        ("torch.accelerator.set_device_index(1); torch.accelerator.current_device_index()", 0),
        ("torch.mps.synchronize(); torch.accelerator.synchronize(m(2).device)", None),
        ("torch.accelerator.synchronize('cpu')", ValueError),
        ("a, b = (torch.Event(enable_timing=True) for _ in 'ab'); a.record(); b.record(); "
         "a.elapsed_time(b) >= 0", True),
        ("e = torch.mps.Event(); e.record(); e.synchronize(); e.query()", True),
        ("torch.Stream().device", MPS),
    ]),
    ("READ", "TensorImpl.h is_mps; tensor_types.cpp backend_to_string and options_from_string; "
             "tensor_new.cpp check_base_legacy_new; _tensor_str.py", [
        ("x = m(2); x.is_mps, x.is_cuda, x.is_cpu, x.get_device(), c(2).is_mps",
         (True, False, False, 0, False)),
        ("m(2).type()", "torch.mps.FloatTensor"), ("c(2).type(m(2).type())", ValueError),
        ("isinstance(m(2), (torch.FloatTensor, torch.cuda.FloatTensor))", False), ("m(2).new(3)", MPS),
        ("m(2).type(torch.FloatTensor)", CPU), ("repr(m(1) / 2)", "tensor([0.5000], device='mps:0')"),
    ]),
    ("READ", "EmptyTensor.cpp empty_mps; test_mps.py test_double_error; common_mps.py expects every "
             "operator to fail in double and cdouble", [
        ("torch.ones(2, dtype=torch.float64, device='mps')", TypeError), ("m(2).double()", TypeError),
        ("torch.from_numpy(np.ones(2)).to('mps').float()", TypeError),
        ("m(2).to(torch.complex128)", TypeError), ("torch.tensor(np.ones(2), device='mps')", TypeError),
        ("m(2).sum(dtype=torch.float64)", TypeError), ("nn.Linear(2, 2).double().to('mps')", TypeError),
        ("torch.float_power(m(2), 2)", TypeError), ("reload(c(2).double(), 'mps')", TypeError),
        ("m(2).long().mul(c().double())", TypeError), ("m(2).cpu().double()", CPU),
    ]),
    ("READ", "Copy.mm copy_to_mps_ casts on the CPU first; OperationUtils.mm getMPSScalar narrows a double", [
        ("c(2).double().to('mps', torch.float32)", MPS), ("m(2).copy_(c(2).double())", MPS),
        ("torch.tensor(np.ones(2), dtype=torch.float32, device='mps')", MPS),
        ("c(2).double().type_as(m(2))", MPS), ("(m(2) * c().double() * np.float64(2)).dtype", F32),
    ]),
    ("READ", "TensorIterator.cpp compute_types; OperationUtils.mm Placeholder; tensor_numpy.cpp; "
             "engine.cpp validate_outputs", [
        ("m(2) + c(2)", FAIL), ("m(2) + c()", MPS), ("nn.Linear(2, 2)(m(1, 2))", FAIL),
        ("m(2).numpy()", TypeError), ("m(3)[i(0, 1)]", MPS), ("(leaf(m(2)) * 2).backward(c(2))", FAIL),
        ("x = leaf(c(2)); x.to('mps').sum().backward(); x.grad", CPU),
    ]),
    ("READ", "native_functions.yaml has no MPS kernel, so MPSFallback.mm mps_error_fallback raises; "
             "common_mps.py UNIMPLEMENTED_XFAILLIST", [
        ("torch.linalg.eig(m(2, 2))", NO_KERNEL), ("torch.mode(m(2))", NO_KERNEL),
        ("F.adaptive_max_pool3d(m(1, 2, 2, 2), 1)", NO_KERNEL), ("torch.linalg.svdvals(m(2, 2))", NO_KERNEL),
        ("torch.logspace(0, 1, 2, device='mps')", NO_KERNEL), ("m(2, 2).to_sparse_csr()", NO_KERNEL),
        ("with torch.inference_mode(): F.pdist(m(2, 2))", NO_KERNEL), ("torch.mode(c(2))[0]", CPU),
        ("torch.linalg.norm(m(2, 2), 2)", NO_KERNEL), ("torch.frexp(m(2))", NO_KERNEL),
    ]),
    ("READ", "c10d/Ops.cpp registers no MPS kernel; the 2.13.0 library for macOS has mps_distributed_error", [
        ("d = torch.distributed; d.init_process_group('gloo', store=d.HashStore(), rank=0, world_size=1)\n"
         "try: d.all_reduce(m(2))\nfinally: d.destroy_process_group()", NO_KERNEL),
    ]),
    ("READ", "MPSFallback.mm: a few operators always fall back to the CPU, and all do with the variable", [
        ("torch.linalg.svd(m(2, 2))[0]", MPS), ("nn.Embedding(2, 2, max_norm=1).to('mps')(m(1).long())", MPS),
        ("with mock.patch.dict(os.environ, PYTORCH_ENABLE_MPS_FALLBACK='1'): x = torch.mode(m(2))[0]\nx",
         MPS),
    ]),
    ("READ", "Convolution.cpp, RNN.cpp and attention.cpp pick MPS's own kernels or composite ones, and no "
             "cuDNN", [
        ("x = leaf(m(1, 1, 3, 3)); nn.Conv2d(1, 1, 2, dilation=2).to('mps')(x).sum().backward(); x.grad",
         MPS),
        ("x = leaf(m(3, 1, 2)); nn.LSTM(2, 2).to('mps')(x)[0].sum().backward(); x.grad", MPS),
        ("x = leaf(m(3, 1, 2)); nn.GRU(2, 2).to('mps').eval()(x)[0].sum().backward(); x.grad", MPS),
        ("x = leaf(m(1, 1, 2, 2)); F.scaled_dot_product_attention(x, x, x).sum().backward(); x.grad", MPS),
        ("x = nn.TransformerEncoderLayer(2, 2, batch_first=True).to('mps').eval()\n"
         "with torch.inference_mode(): y = x(m(1, 2, 2))\ny", MPS),
    ]),
    ("READ", "AdaptivePooling.mm set_kernel_params; AdaptiveAveragePooling.cpp takes the mean for one "
             "output", [
        ("F.adaptive_avg_pool2d(m(1, 5, 5), 2)", FAIL), ("F.adaptive_avg_pool2d(m(1, 4, 6), 2)", MPS),
        ("F.adaptive_avg_pool2d(m(1, 1, 1), 7)", MPS), ("F.adaptive_avg_pool2d(m(1, 5, 5), 1)", MPS),
    ]),
    ("READ", "autocast_mode.cpp, the block for AutocastMPS; autocast_mode.py; grad_scaler.py unscale_", [
        ("cast(torch.mm, m(2, 2), m(2, 2))", F16), ("cast(torch.exp, m(2).half())", F32),
        ("cast(torch.mm, c(2, 2), c(2, 2))", F32), ("cast(F.binary_cross_entropy, m(2), m(2))", F32),
        ("cast(F.batch_norm, m(2, 2).half(), m(2), m(2))", F32),
        ("cast(F.interpolate, m(1, 1, 2).half(), 4)", F16),
        ("with torch.autocast('cuda'): x = m(2, 2) @ m(2, 2)\nx.dtype", F32),
        ("s = torch.amp.GradScaler('mps'); x = leaf(m(2)); s.scale(x.sum()).backward(); s.get_scale()",
         65536),
    ]),
    ("READ", "Generator.h check_generator; MPSGeneratorImpl.mm; torch/mps/__init__.py", [
        ("torch.rand(2, device='mps', generator=torch.Generator('mps'))", MPS),
        ("torch.Generator('mps').device", MPS),
        ("torch.rand(2, device='mps', generator=torch.Generator())", FAIL),
        ("torch.randperm(2, generator=torch.Generator('mps'))", FAIL),
        ("torch.mps.manual_seed(1); torch.mps.set_rng_state(torch.mps.get_rng_state())", None),
    ]),
    ("READ", "serialization.py _mps_tag and _mps_deserialize", [
        ("reload(m(2))", MPS), ("reload(m(2), 'cpu')", CPU), ("reload(c(2), torch.device('mps'))", MPS),
        ("reload(m(2), {'mps': 'cpu'})", CPU), ("copy.deepcopy(m(2))", MPS),
    ]),
    ("READ", "Memory.cpp _pin_memory puts a storage of MPSAllocator.mm under a CPU tensor; dataloader.py "
             "turns pinning off; data_parallel.py calls the module as it is", [
        ("next(iter(DataLoader([c(2)], pin_memory=True))).is_pinned()", False),
        ("nn.DataParallel(nn.Linear(2, 2).to('mps'), [0, 1])(m(1, 2))", MPS),
        ("nn.DataParallel(nn.Linear(2, 2).to('mps'))(c(1, 2))", FAIL), ("c(2).pin_memory()", FAIL),
    ]),
    ("SELF", "the values are those of a CPU run", [
        ("same(lambda: nn.LSTM(2, 2), lambda: torch.randn(3, 1, 2), 'Adam', {})", True),
    ]),
]
# fmt: on

RULES = [Rule(status, evidence, *case) for status, evidence, cases in GROUPS for case in cases]
