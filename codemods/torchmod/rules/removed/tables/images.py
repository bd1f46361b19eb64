"""What is gone from the libraries that read, measure and plot images."""

from .rows import Row, Table, no_fix, renamed

_DRAW = "PIL.ImageDraw.Draw(PIL.Image.new('L', (9, 9)))"
_FONT = "PIL.ImageFont.load_default_imagefont()"

PILLOW = Table(
    "Pillow",
    removed=[
        *renamed("PIL.Image", "10.0", ANTIALIAS="LANCZOS", LINEAR="BILINEAR", CUBIC="BICUBIC"),
        *renamed("PIL.Image", "3.0", fromstring="frombytes"),
        *renamed("PIL", "9.0", PILLOW_VERSION="__version__"),
        Row("PIL.ImageDraw.Draw().textsize(text, font=...)", "self.textbbox((0, 0), text, font=font)[2:]",
            "10.0",
            distinctive=True, sample=f"{_DRAW}.textsize('ab', {_FONT})", gives="(12, 11)"),
        Row("PIL.ImageFont.FreeTypeFont().getsize(text)", "self.getbbox(text)[2:]", "10.0", distinctive=True,
            sample=f"{_FONT}.getsize('ab')", gives="(12, 11)"),
    ],
)  # fmt: skip

_SSIM = "skimage.metrics.structural_similarity"
_RANGE = "pass `data_range`, which for floats was 2 unless it was given"


def _channels(function: str, arguments: str) -> Row:
    return Row(
        f"{function}(*args, multichannel, **kwargs)",
        f"{function}(*args, channel_axis=-1 if multichannel else None, **kwargs)",
        "0.20",
        when="multichannel is not None",
        sample=f"{function}({arguments}, multichannel=True)",
        gives=f"{function}({arguments}, channel_axis=2)",
    )


def _errors(module: str) -> list[Row]:
    return [
        Row(f"{module}.compare_psnr(im_true, im_test, data_range=...)",
            "skimage.metrics.peak_signal_noise_ratio(im_true, im_test, data_range=data_range)", "0.18",
            sample=f"round({module}.compare_psnr(a, b, 255), 3)", gives="11.03"),
        no_fix(f"{module}.compare_psnr", "use `skimage.metrics.peak_signal_noise_ratio`", "0.18"),
        Row(f"{module}.compare_mse", "skimage.metrics.mean_squared_error", "0.18"),
        Row(f"{module}.compare_nrmse", "skimage.metrics.normalized_root_mse", "0.18"),
    ]  # fmt: skip


def _similarity(module: str) -> list[Row]:
    return [
        Row(f"{module}.compare_ssim(X, Y, *, data_range, multichannel=False, **kwargs)",
            f"{_SSIM}(X, Y, data_range=data_range, channel_axis=-1 if multichannel else None, **kwargs)",
            "0.18",
            sample=f"round({module}.compare_ssim(a, b, data_range=255, multichannel=True), 3)",
            gives="0.641"),
        Row(f"{module}.compare_ssim(X, Y, *, multichannel=False, **kwargs)",
            f"{_SSIM}(X, Y, channel_axis=-1 if multichannel else None, **kwargs)", "0.18",
            unsafe="floats now need `data_range`, which was 2",
            sample=f"round({module}.compare_ssim(a, b, multichannel=True), 3)", gives="0.641"),
        no_fix(f"{module}.compare_ssim", f"use `{_SSIM}`, and {_RANGE}", "0.18"),
    ]  # fmt: skip


SCIKIT_IMAGE = Table(
    "scikit-image",
    imports=["import numpy as np", "import skimage.metrics", "import skimage.segmentation"],
    setup="a = (numpy.arange(192).reshape(8, 8, 3) % 7 * 40).astype('uint8'); b = a // 2",
    removed=[
        *_errors("skimage.measure"),
        *_errors("skimage.measure.simple_metrics"),
        *_similarity("skimage.measure"),
        *_similarity("skimage.measure._structural_similarity"),
        _channels(_SSIM, "a, b"),
        _channels("skimage.filters.gaussian", "a, 1"),
        _channels("skimage.transform.rescale", "a, 2"),
        Row("skimage.io.imread(fname, *, as_grey, **kwargs)",
            "skimage.io.imread(fname, as_gray=as_grey, **kwargs)",
            "0.16", sample="skimage.io.imsave('a.png', a); skimage.io.imread('a.png', as_grey=True).shape",
            gives="(8, 8)"),
        *renamed("skimage.color", "0.19", rgb2grey="rgb2gray", grey2rgb="gray2rgb"),
        *renamed("skimage.feature", "0.20", greycomatrix="graycomatrix", greycoprops="graycoprops"),
        Row("skimage.morphology.watershed", "skimage.segmentation.watershed", "0.19"),
        Row("skimage.util.pad", "numpy.pad", "0.19"),
        Row("skimage.draw.circle(r, c, radius, shape=...)", "skimage.draw.disk((r, c), radius, shape=shape)",
            "0.19", sample="[x.tolist() for x in skimage.draw.circle(0, 1, 1.2, (2, 2))]",
            gives="[[0, 0, 1], [0, 1, 1]]"),
        no_fix("skimage.draw.circle", "use `skimage.draw.disk((r, c), radius)`", "0.19"),
        *(no_fix(f"skimage.measure.marching_cubes_{method}", "use `skimage.measure.marching_cubes`", "0.19")
          for method in ("lewiner", "classic")),
    ],
)  # fmt: skip

_PLT = "matplotlib.pyplot"
_STYLES = (
    "",
    "-white",
    "-whitegrid",
    "-dark",
    "-darkgrid",
    "-paper",
    "-talk",
    "-ticks",
    "-bright",
    "-colorblind",
)
_STYLE = " else ".join(f"'seaborn-v0_8{end}' if style == 'seaborn{end}'" for end in _STYLES) + " else style"

MATPLOTLIB = Table(
    "Matplotlib",
    imports=["import numpy as np", "import matplotlib.pyplot as plt", "import scipy.stats"],
    setup="matplotlib.use('agg')",
    removed=[
        Row("matplotlib.cm.get_cmap", f"{_PLT}.get_cmap", "3.11"),
        Row(f"{_PLT}.cm.get_cmap", f"{_PLT}.get_cmap", "3.11"),
        *renamed("matplotlib.cm", "2.2", spectral="nipy_spectral"),
        *renamed(f"{_PLT}.cm", "2.2", spectral="nipy_spectral"),
        Row("matplotlib.use(backend, *, warn, **kwargs)", "matplotlib.use(backend, **kwargs)", "3.3",
            sample="matplotlib.use('agg', warn=False)"),
        Row(f"{_PLT}.hist(*args, normed, **kwargs)", f"{_PLT}.hist(*args, density=normed, **kwargs)", "3.2",
            sample=f"{_PLT}.hist([0, 4], 2, normed=1)[0].tolist()", gives="[0.25, 0.25]"),
        Row(f"{_PLT}.style.use(style)", f"{_PLT}.style.use({_STYLE})", "3.8",
            when=f"style in {[f'seaborn{end}' for end in _STYLES]}",
            sample=f"with {_PLT}.rc_context():\n    {_PLT}.style.use('seaborn-darkgrid')\n"
                   f"    color = {_PLT}.rcParams['axes.facecolor']\ncolor", gives="'#EAEAF2'"),
        Row(f"{_PLT}.subplot(position)", f"{_PLT}.subplot(int(position))", "3.5", when="is_text(position)",
            sample=f"{_PLT}.figure(); {_PLT}.subplot('132').get_subplotspec().num1", gives="1"),
        no_fix(f"{_PLT}.hold", "delete the call, since plots are always kept; `plt.cla()` clears them",
               "3.0"),
        Row(f"{_PLT}.grid(*, b, **kwargs)", f"{_PLT}.grid(visible=b, **kwargs)", "3.7",
            sample=f"{_PLT}.grid(b=True); {_PLT}.gca().get_xgridlines()[0].get_visible()", gives="True"),
        Row("matplotlib.axes.Axes().grid(*, b, **kwargs)", "self.grid(visible=b, **kwargs)", "3.7",
            distinctive=True, gives="True",
            sample=f"axes = {_PLT}.gca(); axes.grid(b=True); axes.get_xgridlines()[0].get_visible()"),
        Row("matplotlib.axes.Axes().set_adjustable(adjustable)", "self.set_adjustable('box')", "3.1",
            when="adjustable == 'box-forced'", distinctive=True, gives="'box'",
            sample=f"axes = {_PLT}.gca(); axes.set_adjustable('box-forced'); axes.get_adjustable()"),
        *(Row(f"{_PLT}.{axis}scale(value, *, base{axis})", f"{_PLT}.{axis}scale(value, base=base{axis})",
              "3.5", sample=f"{_PLT}.figure(); {_PLT}.{axis}scale('log', base{axis}=2)\n"
                     f"{_PLT}.gca().{axis}axis.get_transform().base", gives="2") for axis in "xy"),
        Row("matplotlib.mlab.normpdf", "scipy.stats.norm.pdf", "3.1"),
        Row("matplotlib.axes.Axes().hist(*args, normed, **kwargs)",
            "self.hist(*args, density=normed, **kwargs)",
            "3.2", distinctive=True,
            sample=f"{_PLT}.gca().hist([0, 4], 2, normed=True)[0].tolist()", gives="[0.25, 0.25]"),
        Row("matplotlib.axes.Axes().set_axis_bgcolor", "self.set_facecolor", "2.2", distinctive=True,
            sample=f"axes = {_PLT}.gca(); axes.set_axis_bgcolor('r'); axes.get_facecolor()",
            gives="(1, 0, 0, 1)"),
        Row("matplotlib.figure.Figure().gca(*, projection)", "self.add_subplot(projection=projection)", "3.6",
            distinctive=True, unsafe="each call now adds new axes",
            sample=f"{_PLT}.figure().gca(projection='3d').name", gives="'3d'"),
        Row("matplotlib.backends.backend_agg.FigureCanvasAgg().tostring_rgb()",
            "numpy.asarray(self.buffer_rgba())[..., :3].tobytes()", "3.10", distinctive=True,
            sample=f"canvas = {_PLT}.figure(figsize=(1, 1), dpi=2, facecolor='r').canvas; canvas.draw()\n"
                   "canvas.tostring_rgb()", gives="bytes([255, 0, 0] * 4)"),
    ],
)  # fmt: skip
