"""Writes the report: one self-contained page, and the ablation tables for a paper."""

from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mozzie.files import write_text
from mozzie.report.ablation import LEGEND, ablation_tables, variant_tables
from mozzie.report.charts import picture_address
from mozzie.report.content import Report
from mozzie.report.sections import sections
from mozzie.report.summary import summarise
from mozzie.report.table import without_folders


def write_report(report: Report, out: Path) -> None:
    """Write `report.html`, `table.md` and `table.tex` into `out`."""
    report = replace(report, notes=[without_folders(note) for note in report.notes])
    # A table that is pasted elsewhere has to carry its own explanation.
    tables = [
        replace(table, caption=" ".join(filter(None, [LEGEND, table.caption, *report.notes])))
        for table in ablation_tables(report)
    ]
    tables += variant_tables(report, described=False)
    write_text(out / "table.md", "\n".join(table.markdown(report.marks) for table in tables))
    latex = [r"% Needs \usepackage{booktabs,graphicx}", *(table.latex(report.marks) for table in tables)]
    write_text(out / "table.tex", "\n".join(latex))

    environment = Environment(
        loader=PackageLoader("mozzie.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["address"] = picture_address
    page = environment.get_template("page.html.j2").render(
        report=report, summary=summarise(report), sections=sections(report)
    )
    write_text(out / "report.html", page)
