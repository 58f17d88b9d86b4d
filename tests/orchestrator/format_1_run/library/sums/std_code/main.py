from pathlib import Path

numbers = Path("public/visible_data/numbers.txt").read_text().split()
Path("outputs/answer.txt").write_text(str(sum(map(int, numbers))))
