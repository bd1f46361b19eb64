"""The terminal, the display, folders, sleeps and the network."""

import socket

import pytest
from runtime.stand_ins.short_runs import run_short


def test_there_is_a_terminal_and_no_long_sleep_but_nobody_types(tmp_path):
    code = """
    import os, subprocess, time
    print(os.popen("stty size", "r").read().split(), subprocess.check_output(["stty", "size"]))
    began = time.time()
    time.sleep(3600)
    print(os.get_terminal_size().columns, round(time.time() - began))
    input()
    """
    outcome = run_short(tmp_path, code)
    assert outcome.printed == ["['24', '80'] b'24 80\\n'", "80 3600"]
    assert outcome.error.startswith("EOFError")


def test_no_window_opens_and_a_plot_gets_its_folder(tmp_path):
    code = """
    import matplotlib
    matplotlib.use("Qt5Agg")
    import matplotlib.pyplot as plt
    from PIL import Image
    plt.switch_backend("TkAgg")
    plt.figure(figsize=(1, 1))
    plt.pause(3600), plt.show(), plt.savefig("plots/a.png"), Image.open("plots/a.png").show()
    """
    outcome = run_short(tmp_path, code)
    assert outcome.error is None
    assert [text.partition(":")[0] for text in outcome.stand_ins] == ["the display", "plots/"]


def test_a_folder_that_is_written_into_is_made_in_the_copy_only(tmp_path):
    root, outside = tmp_path / "project", tmp_path / "results"
    code = f"""
    import logging, os, pathlib, numpy
    os.makedirs("own/a/b"), pathlib.Path("mine/a/b").mkdir(parents=True)
    open("text/a.txt", "w"), torch.save(1, "saved/a/b.pt"), numpy.save("arrays/a", 1), os.mkdir("runs/1")
    logging.FileHandler("logs/a.log"), torch.save(2, "{outside}/a.pt")
    print(torch.load("{outside}/a.pt"))
    """
    outcome = run_short(root, code)
    assert (outcome.error, outcome.printed) == (None, ["2"])
    folders = [text.partition("/:")[0] for text in outcome.stand_ins]
    assert folders == ["text", "saved/a", "arrays", "runs", "logs", str(outside)]
    assert [path.name for path in tmp_path.rglob("*")] == ["project", "main.py"]


def test_nothing_is_sent_and_a_downloader_gives_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        code = f"""
        import socket, time, urllib.request
        for attempt in (
            lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", {udp.getsockname()}),
            lambda: socket.getaddrinfo("name.invalid", 80, flags=socket.AI_NUMERICHOST),  # It asks no server.
        ):
            try:
                attempt()
            except OSError as error:
                print(error.strerror)
        print(*torch.utils.data.DataLoader([1], num_workers=1))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
        def download():
            while True:
                try:
                    yield opener.open("http://127.0.0.1:{tcp.getsockname()[1]}")
                except:
                    time.sleep(60)
        next(download())
        """
        outcome = run_short(tmp_path, code)
        tcp.setblocking(False), udp.setblocking(False)
        for receive in (tcp.accept, lambda: udp.recv(1)):
            with pytest.raises(BlockingIOError):
                receive()
    closed = "torchmod closed the network for this short run, so {} cannot be reached".format
    assert outcome.printed == [closed("127.0.0.1"), closed("name.invalid"), "tensor([1])"]
    assert outcome.error == closed("127.0.0.1")


@pytest.mark.parametrize("size", [1, 2])
def test_a_process_group_does_not_wait_for_a_connection(tmp_path, size):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        code = f"torch.distributed.init_process_group('gloo', '{address}', rank=0, world_size={size})"
        error = run_short(tmp_path, code).error
    assert error is None if size == 1 else "it needs 2 processes" in error
