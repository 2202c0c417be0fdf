"""CSV and TSV data, and `weft init`. WEFT_COMMAND names the command."""

import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

COMMAND = os.environ["WEFT_COMMAND"]

CLEAN = "size,colour,kind\n1.5,red,cat\n2.5,dark blue,dog\n1000.5,red,ant\n-0.5,green,dog\n"
CONFIG = "model = { name = 'mlp', hidden = [4] }\ndata = { train = 'data.csv', label = 'kind' }\noutput = 'run'\n"


def npy(rows: list[list[float]]) -> bytes:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(rows)}, {len(rows[0])})}}\n".encode()
    elements = b"".join(struct.pack(f"<{len(row)}f", *row) for row in rows)
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements


class TableTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("my.toml", CONFIG)

    def write(self, name: str, text: str | bytes) -> None:
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [COMMAND, *arguments, "--json", "--device=cpu", "--threads=1"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def weft(self, *arguments: str) -> list[Any]:
        result = self.attempt(*arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def train(self, text: str, *keys: str) -> tuple[bytes, str, str]:
        """The weights, and what they take and give."""
        self.write("data.csv", text)
        self.weft("train", "my.toml", *(f"--set={key}" for key in keys))
        self.weft("convert", "run/model.weft", "weights.npz")
        metadata = self.metadata()
        return (self.folder / "weights.npz").read_bytes(), metadata["csv.features"], metadata["labels"]

    def metadata(self) -> dict[str, str]:
        return dict(self.weft("inspect", "run/model.weft")[0]["metadata"])

    def test_rows_are_encoded_as_in_training(self) -> None:
        self.train("size,colour,kind\n1,red,cat\n5,blue,dog\nNA,,dog\n7,red,\n", "data.missing=fill")
        self.assertEqual(self.metadata()["csv.features"], "size\tnumber\t3\t2\t3\ncolour\tcategory\tblue\tred\n")
        self.write("new.tsv", "Colour\tnote\tSIZE\nRED\tx\t9\npink\ty\t?\nblue\tz\t0.5\n")
        self.write("new.npy", npy([[3, 0, 1], [0, 0, 0], [-1.25, 1, 0]]))
        logits = self.weft("run", "run/model.weft", "--input=new.npy")[0]["outputs"][0]["values"]
        predictions = self.weft("run", "run/model.weft", "--input=new.tsv")
        for prediction, cat, dog in zip(predictions, logits[::2], logits[1::2], strict=True):
            self.assertEqual(prediction["label"], "cat" if cat > dog else "dog")
            self.assertAlmostEqual(prediction["probability"], 1 / (1 + math.exp(-abs(cat - dog))), places=6)

    def test_a_value_cut_from_inside_gets_no_labels(self) -> None:
        self.train(CLEAN)
        hidden = self.weft("run", "run/model.weft", "--input=data.csv", "--cut=3.weight")[0]
        self.assertEqual(len(hidden["values"]), 4)
        self.assertIn("label", self.weft("run", "run/model.weft", "--input=data.csv", "--cut=output")[0])

    def test_printed_labels_are_no_formulas_in_a_spreadsheet(self) -> None:
        rows = 'a,=A1\nb,@SUM(A1)\nc,-LRB-\nd,"""q"\n'
        self.train("x,kind\n" + rows * 4, "model.hidden=[16]", "train.epochs=50", "optimizer.rate=0.05")
        command = [COMMAND, "run", "run/model.weft", "--input=data.csv", "--device=cpu"]
        lines = subprocess.check_output(command, cwd=self.folder, text=True).splitlines()
        self.assertEqual([line.split("\t")[2] for line in lines[:4]], ["'=A1", "'@SUM(A1)", "-LRB-", "'\"q"])

    def test_statistics_come_from_the_rows_that_train(self) -> None:
        self.train("a,b,kind\n1,5,10\n3,5,9\n100,,9\n", "data.missing=skip")
        self.assertEqual(self.metadata()["csv.features"], "a\tnumber\t2\t1\t2\nb\tnumber\t5\t1\t5\n")
        self.assertEqual(self.metadata()["labels"], "9\n10\n")
        self.train("a,kind\n1,x\n3,y\n", "data.validation=0.5")
        self.assertIn(self.metadata()["csv.features"], ["a\tnumber\t1\t1\t1\n", "a\tnumber\t3\t1\t3\n"])

    def test_files_as_people_save_them_give_the_same_model(self) -> None:
        semicolons = CLEAN.replace(",", ";").replace(".", ",")
        variants = [
            "\ufeff" + CLEAN.replace("\n", "\r\n"),
            CLEAN.replace("\n", "\r").rstrip(),
            CLEAN.replace(",", "\t"),
            CLEAN.replace(",", " , ").replace("\n", ",\n\n,,\n"),
            CLEAN.replace("dark blue", '"dark\nblue"').replace("1000.5", '"1,000.5"').replace("-", "\u2212"),
            semicolons.replace("1000", "1.000"),
            "sep=;\nPets of 2024;;\n;;\n" + semicolons + "size;colour;kind\n",
            "Made by, and for, us\n" + CLEAN,
            "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
        ]
        expected = self.train(CLEAN)
        for text in variants:
            with self.subTest(text):
                self.assertEqual(self.train(text), expected)
        self.assertEqual(self.train(CLEAN, "data.window_bytes=1"), expected)
        self.assertEqual(self.train(CLEAN.replace("red,ant", "RED,ant"), "data.merge_spellings=true"), expected)

    def test_what_could_be_misread_is_refused_with_its_line(self) -> None:
        cases: list[tuple[str | bytes, str]] = [
            (CLEAN + "1,red\n", "data.csv:6: expected 3 cells"),
            (CLEAN + '1,"red,cat\n', "data.csv:6: a quote opens here"),
            (CLEAN + "1 or 2,red,cat\n", 'data.csv:6: column "size": "1 or 2" is no number'),
            (CLEAN + "Total,red,cat\n", "data.csv:6: this row looks like a total"),
            (CLEAN + ",red,cat\n", 'data.csv:6: column "size": "" is a missing value'),
            (CLEAN + "1,Red,cat\n", '"Red" is like "red" on line 2'),
            ("size;kind\n1,250;cat\n7;dog\n", "1,250 could be 1250 or 1.25"),
            ("name,kind\n" + "".join(f"n{i},cat\n" for i in range(30)), "too many cells differ"),
            ("size,kind\n" + "".join(f"1,{i}.5\n" for i in range(30)), 'set train.loss = "squared_error"'),
            (CLEAN.replace("kind", "kinds"), 'no column "kind"; the nearest is "kinds"'),
            (CLEAN.split("\n", 1)[1], "data.csv:1: expected the names of the columns"),
            (CLEAN.replace("green", "grün").encode("cp1252"), 'data.csv:5: column "colour": "gr\\xfcn" is not UTF-8'),
            (CLEAN.encode("utf-16"), "save it as CSV in UTF-8"),
            ("size,kind\n", "no rows"),
        ]
        for text, message in cases:
            with self.subTest(message):
                self.write("data.csv", text)
                result = self.attempt("train", "my.toml")
                self.assertEqual(result.returncode, 1)
                self.assertIn(message, result.stderr)

    def test_later_files_follow_the_decimal_mark_of_training(self) -> None:
        self.write("grouped.tsv", "size\tnote\n7.250\tx\n")
        self.write("plain.tsv", "size\tnote\n7250\tx\n")
        for first, keys in ("1.000", ["data.decimal=,"]), ("1.000,5", []):
            self.train(f"size\tkind\n{first}\tcat\n9.000\tdog\n", *keys)
            grouped, plain = self.weft("run", "run/model.weft", "--input", "grouped.tsv", "plain.tsv")
            self.assertEqual(grouped["probability"], plain["probability"])

    def test_skipped_rows_and_unusable_keys_are_reported(self) -> None:
        self.train(CLEAN + "3,red,NA\n", "data.missing=fill", "data.categorical=kind")
        self.assertEqual(self.metadata()["labels"], "ant\ncat\ndog\nNA\n")
        again = ["train", "my.toml", "--set=data.missing=fill", "--set=output=again"]
        self.assertIn("skipping 1 of the 5 rows", self.attempt(*again).stderr)
        tuned = self.attempt(*again, "--set=model={file='run/model.weft'}", "--set=data.ignore=size")
        self.assertIn('the saved model takes the column "size"', tuned.stderr)

    def test_init_tells_a_header_from_a_sample(self) -> None:
        numbers = "".join(f"{i * 7 % 31},{'ab'[i % 2]}\n" for i in range(30))
        cases = [("2019,grew\n" + numbers, "true"), (numbers, "false"), ("x,a\ny,b\nx,b\ny,a\n", "false")]
        for index, (text, has_header) in enumerate(cases):
            self.write(f"{index}.csv", text)
            self.weft("init", f"{index}.csv")
            self.assertIn(f"header = {has_header}", (self.folder / f"{index}.toml").read_text())
        self.write("stray.csv", "area,kind\n" + numbers + "-,a\n")
        self.assertIn('error: stray.csv:32: column "area"', self.attempt("init", "stray.csv").stderr)
        self.write("marks.csv", "area;kind\n1.250;a\n2.500;b\n")
        self.weft("init", "marks.csv", "--decimal=,")

    def test_columns_without_names_keep_their_places(self) -> None:
        self.train("cat,1,2\ndog,3,4\n", "data.header=false", "data.label='1'")
        self.write("new.csv", ",1,2\n,3,4\n")
        self.assertEqual(len(self.weft("run", "run/model.weft", "--input=new.csv")), 2)
        self.write("new.csv", "1,2\n3,4\n")
        self.assertIn("has 2 columns", self.attempt("run", "run/model.weft", "--input=new.csv").stderr)

    def test_init_leads_from_a_table_to_predictions(self) -> None:
        rows = [(i, i * 7 % 50, "ab"[i % 3 == 0]) for i in range(200)]
        lines = [f"{i},n{i},{x},{side},{1e5 + 900 * x + 2e4 * (side == 'b')}\n" for i, x, side in rows]
        self.write('my "homes".csv', "id,name,area,side,price\n" + "".join(lines))
        self.write("new.csv", "area,side,price\n20,b,138000\n")

        self.assertEqual(self.weft("init", 'my "homes".csv'), [{"config": 'my "homes".toml'}])
        self.assertIn("exists already", self.attempt("init", 'my "homes".csv').stderr)
        self.weft("train", 'my "homes".toml')
        (price,) = self.weft("run", 'runs/my "homes"/model.weft', "--input=new.csv")
        self.assertAlmostEqual(price["values"][0], 138_000, delta=1000)

        self.weft("init", 'my "homes".csv', "sides.toml", "--label=SIDE")
        self.weft("train", "sides.toml")
        self.assertEqual(self.weft("run", "runs/sides/model.weft", "--input=new.csv")[0]["label"], "b")

    def test_words_to_be_tagged_need_no_tags(self) -> None:
        self.write("tags.conll", "a X\nb Y\n\n" * 8)
        self.weft("train", self.weft("init", "tags.conll")[0]["config"])
        self.write("words.conll", "a\nb\n\n" * 8)
        bare, tagged = (self.weft("run", "runs/tags/model.weft", f"--input={n}.conll") for n in ("words", "tags"))
        self.assertEqual(len(bare), 8)
        self.assertEqual([line["tokens"] for line in bare], [line["tokens"] for line in tagged])

    def test_init_picks_a_model_for_other_data(self) -> None:
        cases = [
            ("tags.conll", "a X\nb Y\n\n" * 3, '"tagger"'),
            ("texts.ctf", "".join(f"{i} |w 1:1 |y {i}:1\n{i} |w 2:1\n" for i in range(3)), '"sequence_classifier"'),
            ("numbers.ctf", "|x 1 2 |y 0.5\n" * 3, '"squared_error"'),
            ("words.ctf", "|w 1:1 |y 1\n" * 3, '"embedding"'),
        ]
        for name, text, choice in cases:
            with self.subTest(name):
                self.write(name, text)
                config = self.weft("init", name)[0]["config"]
                self.assertIn(choice, (self.folder / config).read_text())
                self.weft("train", config, "--set=train.epochs=1")
        self.write("broken.ctf", "|x 1 |y\n|")
        self.assertEqual(self.attempt("init", "broken.ctf").returncode, 1)
        self.assertFalse((self.folder / "broken.toml").exists())


if __name__ == "__main__":
    unittest.main()
