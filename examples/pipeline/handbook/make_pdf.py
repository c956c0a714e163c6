# /// script
# dependencies = ["fpdf2>=2.8"]
# ///
"""Writes handbook.pdf, with a page for each section of handbook.txt. Run it with `uv run`."""

from pathlib import Path

from fpdf import FPDF

source = Path(__file__).with_name("handbook.txt")
pdf = FPDF()
for section in source.read_text(encoding="utf-8").strip().split("\n\n"):
    heading, body = section.removeprefix("# ").split("\n", 1)
    pdf.add_page()
    pdf.set_font("Helvetica", "B", 18)
    pdf.cell(h=16, text=heading, new_x="LMARGIN", new_y="NEXT")
    pdf.set_font("Times", size=13)
    pdf.multi_cell(w=0, h=7, text=body, align="L")
pdf.output(str(source.with_suffix(".pdf")))
