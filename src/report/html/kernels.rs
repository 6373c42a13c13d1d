//! The roofline, and all that is known of each kernel.

use super::excerpts::Excerpts;
use super::markup::{MAX_ROWS, Page, escaped};
use crate::report::tables::{self, TRAFFIC};
use std::io::{self, Write};
use ur_analysis::report::{Kernel, Summary};
use ur_trace::export::text::duration;

const MOST_DRAWN: usize = 40;
const MOST_NAMED: usize = 6;
/// Of the picture, and of the room for its ticks.
const SIZE: [f64; 2] = [720.0, 340.0];
const MARGIN: f64 = 48.0;

/// A logarithmic one, from one power of ten to another.
struct Axis {
    powers: [i32; 2],
    places: [f64; 2],
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone, places: [f64; 2]) -> Self {
        let [low, high] = [f64::min, f64::max].map(|pick| values.clone().reduce(pick).unwrap_or(1.0).log10());
        Self { powers: [(low - 0.1).floor() as i32, (high + 0.1).ceil() as i32], places }
    }

    fn place(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(self.powers[0])) / f64::from(self.powers[1] - self.powers[0]);
        self.places[0] + share * (self.places[1] - self.places[0])
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let text = |power: i32| format!("{:.*}", (-power).max(0) as usize, 10_f64.powi(power));
        (self.powers[0]..=self.powers[1]).map(move |power| (self.place(10_f64.powi(power)), text(power)))
    }
}

/// Its operations a byte, and its GFlop/s.
fn point(kernel: &Kernel) -> Option<[f64; 2]> {
    let traffic =
        kernel.traffic.as_ref().filter(|traffic| traffic.flops_per_second > 0 && traffic.bytes_per_second > 0)?;
    Some([traffic.flops_per_second as f64 / traffic.bytes_per_second as f64, traffic.flops_per_second as f64 / 1e9])
}

pub fn roofline(page: &mut Page, summary: &Summary) -> io::Result<()> {
    let all = &summary.device.kernels;
    let drawn = Vec::from_iter(
        all.iter()
            .enumerate()
            .take(MAX_ROWS)
            .filter_map(|(rank, kernel)| Some((rank, kernel, point(kernel)?)))
            .take(MOST_DRAWN),
    );
    let Some((_, longest, _)) = drawn.first() else { return Ok(()) };
    let peak = longest.traffic.as_ref().and_then(|traffic| traffic.peak).map(|peak| peak.bytes_per_second as f64 / 1e9);
    let ([right, bottom], points) =
        ([SIZE[0] - MARGIN / 2.0, SIZE[1] - MARGIN], drawn.iter().map(|&(.., point)| point));
    let across = Axis::around(points.clone().map(|point| point[0]), [MARGIN + 12.0, right]);
    let up = Axis::around(
        points.flat_map(|point| [point[1], peak.map_or(point[1], |peak| peak * point[0])]),
        [bottom, 10.0],
    );
    page.section("Roofline")?;
    writeln!(
        page,
        "<p class=quiet>A kernel on the line is as fast as memory lets it be. Its area is its time. {}.</p>",
        escaped(&tables::peak(&summary.device))
    )?;
    writeln!(page, "<svg id=roofline viewBox='0 0 {} {}' role=img aria-label=Roofline>", SIZE[0], SIZE[1])?;
    for (x, text) in across.ticks() {
        writeln!(
            page,
            "<path class=grid d='M{x:.0} 10V{bottom}'/><text x={x:.0} y={} text-anchor=middle>{text}</text>",
            bottom + 16.0
        )?;
    }
    for (y, text) in up.ticks() {
        writeln!(
            page,
            "<path class=grid d='M{} {y:.0}H{right}'/><text x={} y={:.0} text-anchor=end>{text}</text>",
            across.places[0],
            MARGIN + 6.0,
            y + 4.0
        )?;
    }
    writeln!(page, "<text x={} y={} text-anchor=middle>operations a byte</text>", SIZE[0] / 2.0, SIZE[1] - 8.0)?;
    writeln!(page, "<text transform='translate(11 {})rotate(-90)' text-anchor=middle>GFlop/s</text>", bottom / 2.0)?;
    if let Some(peak) = peak {
        let [low, high] = up.powers.map(|power| 10_f64.powi(power) / peak);
        let ends = [low.max(10_f64.powi(across.powers[0])), high.min(10_f64.powi(across.powers[1]))];
        let [[x1, y1], [x2, y2]] = ends.map(|intensity| [across.place(intensity), up.place(intensity * peak)]);
        writeln!(
            page,
            "<path class=roof d='M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}'><title>The peak: {peak:.1} GB/s</title></path>"
        )?;
    }
    let mut named = Vec::<[f64; 2]>::new();
    for &(rank, kernel, [intensity, speed]) in &drawn {
        let (x, y, name) = (across.place(intensity), up.place(speed), escaped(&format!("{:.40}", kernel.row.name)));
        let (radius, time) = (3.0 + 12.0 * (kernel.row.percent / 100.0).sqrt(), duration(kernel.row.total_ns));
        let title = format!("{name}: {time}, {intensity:.2} operations a byte, {speed:.2} GFlop/s");
        writeln!(
            page,
            "<a href=#kernel-{rank}><circle class=kernel cx={x:.1} cy={y:.1} r={radius:.1}><title>{title}</title></circle></a>"
        )?;
        if named.len() < MOST_NAMED
            && named.iter().all(|other| (other[0] - x).abs() > 150.0 || (other[1] - y).abs() > 13.0)
        {
            named.push([x, y]);
            let (x, anchor) = if x > SIZE[0] * 0.7 { (x - radius - 3.0, "end") } else { (x + radius + 3.0, "start") };
            writeln!(page, "<text x={x:.0} y={:.0} text-anchor={anchor}>{name}</text>", y + 4.0)?;
        }
    }
    writeln!(page, "</svg>")?;
    page.rest(drawn.len(), all.len(), "kernels", "the tables. They are shorter, or no arithmetic of theirs is known")
}

/// The tables and the charts link to these.
pub fn details(page: &mut Page, summary: &Summary, excerpts: &mut Excerpts) -> io::Result<()> {
    let all = &summary.device.kernels;
    if all.is_empty() {
        return Ok(());
    }
    page.section("Each kernel")?;
    for (rank, kernel) in all.iter().enumerate().take(MAX_ROWS) {
        let (row, [fifth, low, median, high, last]) = (&kernel.row, kernel.percentiles_ns.map(duration));
        let place = kernel.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
        writeln!(
            page,
            "<details class=one-kernel><summary>{} <small>{}</small></summary>",
            escaped(&row.name),
            duration(row.total_ns)
        )?;
        writeln!(
            page,
            "<p id=kernel-{rank}>{}: {}.</p>",
            escaped(&format!("{}{place}", row.name)),
            ur_analysis::count(row.calls, "launch")
        )?;
        let (least, most) = (duration(row.min_ns), duration(row.max_ns));
        writeln!(
            page,
            "<p>They take from {least} to {most}, and the median about {median}. Half take {low} to {high}, and nine in ten {fifth} to {last}.</p>"
        )?;
        if let Some(cells) = tables::traffic_cells(kernel) {
            let known = TRAFFIC.split('|').skip(1).zip(cells).filter(|(_, cell)| !cell.0.is_empty());
            writeln!(
                page,
                "<p>{}.</p>",
                Vec::from_iter(known.map(|(name, cell)| format!("{name}: {}", cell.0))).join(". ")
            )?;
        }
        kernel.source.iter().try_for_each(|source| excerpts.write(page, source, ""))?;
        writeln!(page, "</details>")?;
    }
    page.rest(MAX_ROWS, all.len(), "kernels", "<code>urscope report --format json</code>")
}
