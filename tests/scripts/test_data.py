"""./run fetching the data of a ready config."""

import gzip
import hashlib

from checkout import ROOT, CheckoutTest, write_tool

NAMES = [line.split()[1] for line in (ROOT / "scripts/fashion-mnist.sha256").read_text().splitlines()]
CONFIG = """output = "../runs/ready"
[data.train]
images = "../data/fashion-mnist/train-images-idx3-ubyte.gz"
labels = "../data/fashion-mnist/train-labels-idx1-ubyte.gz"
[data]
test = {images = "../data/fashion-mnist/t10k-images-idx3-ubyte.gz"}"""
# As on a machine whose package lists are empty, and whose user may write only lists of their own.
APT_GET = """
[[ $* == *Dir::State::Lists=* ]] || exit 100
[[ $* == *update ]] && touch lists/updated && exit
[[ -e lists/updated ]] && touch "${*: -1}_1_all.deb"
"""


class DataTest(CheckoutTest):
    def setUp(self) -> None:
        super().setUp()
        self.data = self.root / "data/fashion-mnist"
        self.config = self.root / "models/ready.toml"
        self.config.write_text(CONFIG)
        for name in NAMES:
            (self.served / f"{name}.gz").write_bytes(gzip.compress(name.encode()))
        sums = "".join(f"{hashlib.sha256(name.encode()).hexdigest()}  {name}\n" for name in NAMES)
        (self.root / "scripts/fashion-mnist.sha256").write_text(sums)

    def provide_apt(self) -> None:
        folder = "usr/share/datasets/fashion-mnist"
        write_tool(self.tools / "apt-get", APT_GET)
        write_tool(self.tools / "dpkg", f'[[ -f $2 ]] && mkdir -p {folder} && cp "{self.served}"/* {folder}')

    def train(self, *arguments: str, status: int = 0) -> str:
        return self.call("run", "train", str(self.config.relative_to(self.scratch)), *arguments, status=status)[1]

    def expect_the_data(self) -> None:
        self.assertEqual([gzip.decompress((self.data / f"{name}.gz").read_bytes()).decode() for name in NAMES], NAMES)
        self.assertEqual(list(self.data.parent.iterdir()), [self.data])

    def test_debians_package_is_fetched_once(self) -> None:
        self.provide_apt()
        self.train()
        self.expect_the_data()
        self.assertEqual(self.train(), "")
        self.assertEqual(len(self.calls("dpkg")), 1)

    def test_the_publisher_serves_where_apt_is_missing_or_fails(self) -> None:
        self.lend("curl")
        self.train()
        self.expect_the_data()
        (self.data / f"{NAMES[0]}.gz").unlink()
        self.provide_apt()
        (self.flags / "fail-apt-get").touch()
        self.train()
        self.expect_the_data()

    def test_a_file_with_a_wrong_checksum_is_not_kept(self) -> None:
        self.provide_apt()
        file = self.served / f"{NAMES[1]}.gz"
        good = file.read_bytes()
        for bad in (gzip.compress(b"other"), good[:12]):
            file.write_bytes(bad)
            self.assertIn(f"{file.name} has the wrong checksum", self.train(status=1))
            self.assertFalse((self.data / file.name).exists())
        file.write_bytes(good)
        self.train()
        self.expect_the_data()

    def test_nothing_is_fetched_that_will_not_be_read(self) -> None:
        self.provide_apt()
        self.train("--help")
        self.train("--set", "data.train=a", "--set=data.test=b")
        self.train("--set", "data.train.images=a", "--set", "data.train.labels=b", "--set", "data.test=c")
        self.train("--set", "data={}")
        (self.scratch / "own.toml").write_text(CONFIG)
        self.call("run", "train", "own.toml")
        self.config.write_text("# images = '../data/fashion-mnist/a'\nseed = 1 # ../data/fashion-mnist/\n")
        self.train()
        self.assertFalse(self.data.exists())

    def test_a_partial_override_still_fetches(self) -> None:
        self.provide_apt()
        self.train("--set", "data.train.images=a", "--set", "data.test=b", "--set", "data.tr=c")
        self.expect_the_data()
