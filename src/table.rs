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
    let widest = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)?.lines().map(|line| line.chars().count()).max()).max().unwrap_or(0)
    };
    let mut widths = Vec::from_iter((0..rows[0].len()).map(|column| widest(column).min(4 * COLUMNS)));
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
    let mut all = vec![Vec::from_iter(header.iter().map(|&cell| cell.to_owned()))];
    all.extend(rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    // A long heading gives way before a name does.
    if widths(&all, 0).iter().map(|width| width + GAP).sum::<usize>() > COLUMNS {
        all[0]
            .iter_mut()
            .skip(left)
            .filter(|cell| cell.len() > NARROWEST)
            .for_each(|cell| *cell = cell.replacen(' ', "\n", 1));
    }
    let (mut table, widths) = (Table::new(), widths(&all, left));
    table.load_preset(presets::NOTHING).set_header(&all[0]);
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

#[test]
fn a_table_fits_120_columns_and_keeps_the_ends_of_names() {
    let (name, mut out) = (format!("start{}end:157", "é".repeat(200)), Vec::new());
    let row = vec![name, "solve.cpp:157".into(), "3 µs".into()];
    table(&mut out, "Kernels", &["Kernel", "Source", "Launch to start"], 2, [row]).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert_eq!(text.lines().map(|line| line.chars().count()).max(), Some(COLUMNS), "{text}");
    assert!(text.contains("  starté") && text.contains("éend:157  solve.cpp:157"), "{text}");
}
