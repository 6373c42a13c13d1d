//! The flame graph of the host's time.

use super::markup::{Page, escaped};
use crate::report::verdict::percent;
use std::io::{self, Write};
use ur_analysis::report::{HostStack, Summary};
use ur_trace::export::text::duration;

/// A function with less than this part of the time is not drawn.
const NARROWEST: u64 = 300;
const DEEPEST: usize = 24;

fn total(stacks: &[HostStack]) -> u64 {
    stacks.iter().map(|stack| stack.ns).sum()
}

/// The stacks are sorted, and agree on their first `depth` names.
fn flame(
    page: &mut Page,
    name: &str,
    stacks: &[HostStack],
    depth: usize,
    [outer_ns, all_ns]: [u64; 2],
) -> io::Result<()> {
    let (ns, name) = (total(stacks), escaped(name));
    let title = format!("{name}: {}, {:.1}%", duration(ns), percent(ns, all_ns));
    write!(page, "<div style='width:{:.2}%'><b title='{title}'>{name}</b><div>", percent(ns, outer_ns))?;
    for inner in stacks.chunk_by(|left, right| left.names.get(depth) == right.names.get(depth)) {
        if let Some(name) = inner[0].names.get(depth).filter(|_| depth < DEEPEST && total(inner) >= all_ns / NARROWEST)
        {
            flame(page, name, inner, depth + 1, [ns, all_ns])?;
        }
    }
    write!(page, "</div></div>")
}

pub fn write(page: &mut Page, summary: &Summary) -> io::Result<()> {
    let Some(stacks) = summary.causes.host.as_ref().map(|host| &host.stacks[..]).filter(|stacks| total(stacks) > 0)
    else {
        return Ok(());
    };
    page.section("The host's time, by stack")?;
    writeln!(
        page,
        "<p class=quiet>Each function lies under its caller, and is as wide as its time.</p><div id=flames>"
    )?;
    for of_state in stacks.chunk_by(|left, right| left.state == right.state) {
        flame(page, &of_state[0].state.name(), of_state, 0, [total(stacks); 2])?;
    }
    writeln!(page, "</div>")
}
