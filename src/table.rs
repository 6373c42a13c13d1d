//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use std::io::{self, Write};
use ur_trace::{export::text::duration, names::printable};

/// A line is no longer, unless its numbers make it so.
const COLUMNS: usize = 120;
/// Before each column.
const GAP: usize = 2;
/// No column of text is made narrower.
const NARROWEST: usize = 12;

/// A time, and its error if it is an estimate: `1.20 s`, or `~1.20 s ± 9.50 ms`.
pub fn estimate((ns, error_ns): (u64, Option<u64>)) -> String {
    error_ns.filter(|&error| error > 0).map_or(duration(ns), |error| format!("~{} ± {}", duration(ns), duration(error)))
}

/// The widths of the columns, once the widest of the first `left` have given up what a line has too much.
fn widths(rows: &[Vec<String>], left: usize) -> Vec<usize> {
    let widest =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let mut widths = Vec::from_iter((0..rows[0].len()).map(|column| widest(column).min(COLUMNS)));
    for _ in COLUMNS..widths.iter().map(|width| width + GAP).sum() {
        widths
            .iter_mut()
            .take(left)
            .max()
            .filter(|width| **width > NARROWEST)
            .into_iter()
            .for_each(|width| *width -= 1);
    }
    widths
}

/// Without its middle, since names differ most at their ends.
fn shortened(cell: &str, width: usize) -> String {
    let letters = Vec::from_iter(cell.chars());
    if letters.len() <= width {
        return cell.into();
    }
    letters[..(width - 1) / 2].iter().chain(&['…']).chain(&letters[letters.len() - width / 2..]).collect()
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
    let mut all = vec![header.iter().map(|&cell| cell.into()).collect()];
    all.extend(rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    let widths = widths(&all, left);
    table.add_rows(
        all[1..].iter().map(|row| Vec::from_iter(row.iter().zip(&widths).map(|(cell, &width)| shortened(cell, width)))),
    );
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((GAP as u16, 0)).set_cell_alignment(if at < left {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    if table.is_empty() { Ok(()) } else { writeln!(out, "\n{}\n{}", printable(title), table.trim_fmt()) }
}
