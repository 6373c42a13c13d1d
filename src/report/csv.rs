//! The report's tables as one CSV table.

use anyhow::Result;
use ur_analysis::report::{Row, Summary};

/// The last column is there only with `--device sampled`.
const HEADER: &str = "section group name calls total_ns percent average_ns min_ns max_ns errors bytes error_ns";

/// With the error of its total in the last column.
fn with_error(mut numbers: Vec<String>, error_ns: Option<u64>) -> Vec<String> {
    numbers.resize(8, String::new());
    numbers.extend(error_ns.map(|ns| ns.to_string()));
    numbers
}

/// A spreadsheet would run a cell that starts like a formula, and a terminal would obey escape codes.
fn text(cell: &str) -> String {
    let cell = ur_trace::names::printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

fn numbers(row: &Row) -> Vec<String> {
    let mut cells = [row.calls, row.total_ns, row.average_ns, row.min_ns, row.max_ns, row.errors]
        .map(|number| number.to_string())
        .to_vec();
    cells.insert(2, row.percent.to_string());
    cells
}

pub fn render(summary: &Summary) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let is_sampled = summary.device.sources.iter().any(|(_, source)| source == "sampled");
    let columns = HEADER.split(' ').count() - usize::from(!is_sampled);
    writer.write_record(HEADER.split(' ').take(columns))?;
    let device = |row: &Row, more: &[String]| {
        with_error([&numbers(row), more].concat(), row.estimate.map(|estimate| estimate.error_ns))
    };
    let mut write = |section: &str, group: &str, name: &str, numbers: Vec<String>| {
        let cells = [section.into(), text(group), text(name)].into_iter().chain(numbers);
        writer.write_record(cells.chain(std::iter::repeat(String::new())).take(columns))
    };
    write("run", "", "total", vec![summary.calls.to_string(), summary.run_ns.to_string()])?;
    for share in &summary.causes.breakdown {
        write("breakdown", "", &share.part.name(), vec![String::new(), share.ns.to_string()])?;
    }
    for host in summary.causes.host.iter() {
        for share in &host.host_states {
            write("host_state", "", &share.state.name(), vec![String::new(), share.ns.to_string()])?;
        }
        for function in &host.host_functions {
            let line = function.source.as_ref().map(|source| source.file_and_line()).unwrap_or_default();
            write("host_function", &line, &function.name, vec![String::new(), function.ns.to_string()])?;
        }
    }
    for advice in &summary.causes.advice {
        write("advice", advice.rule.name(), &advice.message, vec![String::new(), advice.gain_ns.to_string()])?;
    }
    for backend in &summary.api {
        backend.functions.iter().try_for_each(|row| write("api", &backend.backend, &row.name, numbers(row)))?;
    }
    summary.driver.iter().try_for_each(|row| write("driver", "", &row.name, numbers(row)))?;
    summary
        .device
        .kernels
        .iter()
        .try_for_each(|kernel| write("kernel", &kernel.full_name, &kernel.row.name, device(&kernel.row, &[])))?;
    for transfer in &summary.device.transfers {
        write("transfer", "", &transfer.row.name, device(&transfer.row, &[transfer.bytes.to_string()]))?;
    }
    for (by, row) in summary.by.iter().flat_map(|by| by.rows.iter().map(move |row| (by, row))) {
        if let Some((count, total_ns)) = row.count.zip(row.total_ns) {
            write(&by.key.name(), "total", &row.name, vec![count.to_string(), total_ns.to_string()])?;
        }
        write(&by.key.name(), "api", &row.name, vec![row.calls.to_string(), row.api_ns.to_string()])?;
        write(
            &by.key.name(),
            "device",
            &row.name,
            with_error(vec![row.spans.to_string(), row.device_ns.to_string()], row.device_error_ns),
        )?;
    }
    for rank in summary.job.iter().flat_map(|job| &job.ranks) {
        write("rank", "api", &rank.rank.to_string(), vec![rank.calls.to_string(), rank.api_ns.to_string()])?;
        write(
            "rank",
            "device",
            &rank.rank.to_string(),
            with_error(vec![String::new(), rank.device_ns.to_string()], rank.device_error_ns),
        )?;
    }
    for (section, failures) in [("failure", &summary.failures), ("probe", &summary.probes)] {
        failures.iter().try_for_each(|failure| {
            write(section, &failure.result, &failure.function, vec![failure.calls.to_string()])
        })?;
    }
    for launch in &summary.unfinished {
        write("unfinished", &launch.call.to_string(), launch.kernel.as_ref().unwrap_or(&launch.function), Vec::new())?;
    }
    Ok(writer.into_inner()?)
}
