//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use std::io::{self, Write};
use ur_trace::{export::text::duration, names::printable};

/// A time, and its error if it is an estimate: `1.20 s`, or `~1.20 s ± 9.50 ms`.
pub fn estimate((ns, error_ns): (u64, Option<u64>)) -> String {
    error_ns.filter(|&error| error > 0).map_or(duration(ns), |error| format!("~{} ± {}", duration(ns), duration(error)))
}

/// A table whose first `left` columns are text, and the others numbers. Nothing is written if it has no rows.
pub fn table(
    out: &mut dyn Write,
    title: &str,
    header: &[&str],
    left: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0)).set_cell_alignment(if at < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    if table.is_empty() { Ok(()) } else { writeln!(out, "\n{}\n{}", printable(title), table.trim_fmt()) }
}
