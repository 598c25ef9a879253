"""A table of plain text, and its Markdown and LaTeX forms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

MISSING = "-"
_NUMERIC = re.compile(r"[-+<]?[\d,.:]*%?( \(.*\))?( ± [\d.]+)?")
# A folder's name may hold spaces, and between letters an apostrophe or an equals sign.
_FOLDERS = re.compile(r"""(?:^|(?<=[\s('"=]))(?:\w+:|~)?[/\\]+(?=\S)(?:(?:[^/\\\n'"=]|(?<=\w)['=](?=\w))+[/\\]+)+""")
_MARKDOWN = {ord(sign): f"\\{sign}" for sign in "\\`*_[]|~$#"} | str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"})
_LATEX = {ord(sign): f"\\{sign}" for sign in "&%$#_{}"} | str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a row's end or a rule, LaTeX would read these two as its arguments.
        "[": "{[}",
        "*": "{*}",
    }
)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    bars: Sequence[tuple[float, float, float] | None] = ()  # a value and its interval per row, for the page to draw
    marked: bool = True  # whether the run's marks apply

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds numbers, which are set flush right."""
        return [i > 0 and all(_NUMERIC.fullmatch(row[i]) for row in self.rows) for i in range(len(self.columns))]

    def heading(self, marks: Sequence[str]) -> str:
        return f"{self.title} ({'; '.join(marks)})" if marks else self.title

    def markdown(self, marks: Sequence[str]) -> str:
        def escape(text: str) -> str:
            return printable(text).translate(_MARKDOWN)

        rule = ["---:" if numeric else ":---" for numeric in self.numeric]
        lines = [f"| {' | '.join(map(escape, cells))} |" for cells in (self.columns, rule, *self.rows)]
        return "\n".join([f"### {escape(self.heading(marks))}", "", *lines, "", escape(self.caption), ""])

    def latex(self, marks: Sequence[str]) -> str:
        def escape(text: str) -> str:
            return printable(text).translate(_LATEX)

        header, *body = (" & ".join(map(escape, cells)) + r" \\" for cells in (self.columns, *self.rows))
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape(f'{self.heading(marks)}. {self.caption}'.strip())}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def from_frame(title: str, frame: pd.DataFrame) -> Table:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        return str(value)

    cells = frame.astype(object).where(frame.notna(), MISSING).to_numpy()
    return Table(title, [str(column) for column in frame], [[cell(value) for value in row] for row in cells])


def printable(text: str) -> str:
    """Line breaks would end a row, and control codes would steer a terminal or spoil a figure."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def without_folders(text: str) -> str:
    """Absolute paths cut to their last part. A report is passed on, and a path can name its owner."""
    return _FOLDERS.sub("", text)


def points(scores: Sequence[float] | None) -> str:
    return MISSING if scores is None else f"{100 * scores[0]:.1f}"


def with_interval(scores: Sequence[float] | None) -> str:
    return MISSING if scores is None else "{:.1f} ({:.1f}-{:.1f})".format(*(100 * share for share in scores))


def p_value(p: float) -> str:
    return MISSING if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
