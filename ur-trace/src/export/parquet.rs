//! Typed tables of calls, device spans, ranges and host samples. docs/exports.md lists their columns.

use crate::args::json::Json;
use crate::format::{notes::Source, spans::Counters};
use crate::recording::Process;
use crate::timeline::Scope;
use crate::{Event, Timeline};
use anyhow::Result;
use parquet::data_type::{ByteArray, ByteArrayType, FloatType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::{basic::Compression, schema::parser::parse_message_type};
use std::sync::{Arc, OnceLock};
use std::{fs::File, io, ops::Range};

/// Each table's name and its own columns, of which those with a `$` are text, and those with a `%` floats.
/// All start with [`COMMON`].
pub const TABLES: [(&str, &str); 4] = [
    (
        "calls",
        "id tid $result depth $backend $kernel bytes $message $args $file line $function $range range_thread correlation_id tracing_ns",
    ),
    (
        "device",
        "call appended_by $type $full_name $queue $device $direction bytes $suspect $file line $function $range range_thread correlation_id weight \
         allocated_by launch faults dram_read_bytes dram_written_bytes dram_bytes_per_second instructions %dram_percent \
         %cache_percent %compute_percent %sm_active_percent %occupancy_percent",
    ),
    ("ranges", "tid $kind $range $origin"),
    ("samples", "tid $thread $state $file line $library $stack"),
];
const COMMON: &str = "$host pid $name start_ns end_ns";
/// Columns whose values rarely repeat.
const UNIQUE: [&str; 4] = ["start_ns", "end_ns", "id", "call"];
/// A row group is written once it holds about this many bytes.
const GROUP: usize = 8 << 20;

#[derive(Default)]
struct Column {
    /// For each row: 1 if it has a value.
    present: Vec<i16>,
    numbers: Vec<i64>,
    floats: Vec<f32>,
    /// Places in `text`. A buffer for each would fragment the heap, and slow a long export more and more.
    texts: Vec<Range<usize>>,
    text: Vec<u8>,
}

/// A file that keeps the first error of its writes, which the library gives back only inside text for debuggers.
struct Output {
    file: File,
    failure: Arc<OnceLock<io::Error>>,
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write_all(bytes)
            .map(|()| bytes.len())
            .map_err(|error| self.failure.get_or_init(|| error).kind().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Table {
    writer: SerializedFileWriter<Output>,
    /// Each with the first letter of its entry in [`TABLES`].
    columns: Vec<(u8, Column)>,
    /// The column that the next cell goes in.
    at: usize,
    bytes: usize,
}

impl Table {
    fn new(own: &str, file: Output) -> Result<Self> {
        let names: Vec<_> = COMMON.split(' ').chain(own.split(' ')).collect();
        let declare = |name: &&str| match name.split_at(1) {
            ("$", name) => format!("optional binary {name} (STRING);"),
            ("%", name) => format!("optional float {name};"),
            _ => format!("optional int64 {name};"),
        };
        let schema =
            parse_message_type(&format!("message urscope {{ {} }}", names.iter().map(declare).collect::<String>()))?;
        // The footer is held until the end. So it describes no pages, and no text, whose buffers it would keep.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        for &name in names.iter().filter(|name| !name.starts_with(['$', '%'])) {
            properties = properties
                .set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk)
                .set_column_dictionary_enabled(name.into(), !UNIQUE.contains(&name));
        }
        let columns = names.iter().map(|name| (name.as_bytes()[0], Column::default())).collect();
        Ok(Self {
            writer: SerializedFileWriter::new(file, schema.into(), properties.build().into())?,
            columns,
            at: 0,
            bytes: 0,
        })
    }

    fn cell(&mut self, present: bool, bytes: usize) -> &mut Column {
        (self.at, self.bytes) = (self.at + 1, self.bytes + bytes + 2);
        let column = &mut self.columns[self.at - 1].1;
        column.present.push(present.into());
        column
    }

    fn number(&mut self, number: impl Into<Option<u64>>) -> &mut Self {
        let number = number.into();
        self.cell(number.is_some(), number.map_or(0, |_| 8)).numbers.extend(number.map(|number| number as i64));
        self
    }

    fn float(&mut self, number: Option<f32>) -> &mut Self {
        self.cell(number.is_some(), number.map_or(0, |_| 4)).floats.extend(number);
        self
    }

    fn counters(&mut self, all: Option<&Counters>) -> &mut Self {
        self.number(all.map(|counters| counters.dram_read_bytes))
            .number(all.map(|counters| counters.dram_written_bytes));
        self.number(all.map(Counters::dram_bytes_per_second)).number(all.map(|counters| counters.instructions));
        self.float(all.map(|counters| counters.dram_percent)).float(all.and_then(|counters| counters.cache_percent));
        self.float(all.map(|counters| counters.compute_percent)).float(all.map(|counters| counters.sm_active_percent));
        self.float(all.map(|counters| counters.occupancy_percent))
    }

    fn text<'a>(&mut self, text: impl Into<Option<&'a str>>) -> &mut Self {
        let text = text.into();
        let column = self.cell(text.is_some(), text.map_or(0, |_| size_of::<Range<usize>>()));
        let (Some(text), start) = (text, column.text.len()) else { return self };
        match column.texts.last().filter(|&last| column.text[last.clone()] == *text.as_bytes()) {
            Some(repeated) => column.texts.push(repeated.clone()),
            None => {
                column.text.extend_from_slice(text.as_bytes());
                column.texts.push(start..start + text.len());
                self.bytes += text.len();
            }
        }
        self
    }

    fn row(&mut self, process: &Process, name: &str, start: u64, end: Option<u64>) -> &mut Self {
        self.at = 0;
        self.text(&*process.start.host).number(u64::from(process.start.pid)).text(name).number(start).number(end)
    }

    fn place(&mut self, source: Option<&Source>, scope: Scope) -> &mut Self {
        self.text(source.and_then(|source| source.file.as_deref()))
            .number(source.and_then(|source| source.line).map(u64::from));
        self.text(source.and_then(|source| source.function.as_deref())).text(scope.ranges().next());
        self.number(scope.range_thread.map(u64::from)).number(scope.correlation)
    }

    fn flush(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (kind, column) in &mut self.columns {
            let (mut out, column) = (group.next_column()?.expect("the schema has it"), std::mem::take(column));
            match kind {
                b'$' => {
                    let text = ByteArray::from(column.text);
                    let texts: Vec<_> =
                        column.texts.into_iter().map(|range| text.slice(range.start, range.len())).collect();
                    out.typed::<ByteArrayType>().write_batch(&texts, Some(&column.present), None)?
                }
                b'%' => out.typed::<FloatType>().write_batch(&column.floats, Some(&column.present), None)?,
                _ => out.typed::<Int64Type>().write_batch(&column.numbers, Some(&column.present), None)?,
            };
            out.close()?;
        }
        self.bytes = 0;
        Ok(group.close().map(drop)?)
    }
}

/// `files` are in the order of [`TABLES`].
pub fn write(timeline: &Timeline, files: [File; 4]) -> Result<()> {
    let failure = Arc::new(OnceLock::new());
    let written = write_tables(timeline, files.map(|file| Output { file, failure: failure.clone() }));
    written.map_err(|error| Arc::into_inner(failure).and_then(OnceLock::into_inner).map_or(error, Into::into))
}

fn write_tables(timeline: &Timeline, files: [Output; 4]) -> Result<()> {
    let mut tables =
        TABLES.iter().zip(files).map(|((_, own), file)| Table::new(own, file)).collect::<Result<Vec<_>>>()?;
    let mut args = Vec::new();
    timeline.for_each(|event| {
        let table = match event {
            Event::Call(call) => {
                args.clear();
                Json(&mut args).begin().args(&call.args()).end();
                let row = tables[0]
                    .row(call.process, call.name(), call.start, call.end)
                    .number(call.id)
                    .number(u64::from(call.tid));
                row.text(call.result_name().as_deref()).number(call.depth as u64);
                row.text(call.backend().map(|backend| &*call.process.backends[backend]))
                    .text(call.kernel().map(|kernel| &*kernel.short));
                row.number(Some(call.bytes(call.process)).filter(|&bytes| bytes > 0));
                row.text(call.said.as_ref().and_then(|said| said.message.as_deref().or(said.build_log.as_deref())));
                row.text(Some(str::from_utf8(&args)?).filter(|_| !call.declaration().opaque))
                    .place(call.source(), call.scope())
                    .number(Some(call.own_inside).filter(|&ns| ns > 0))
            }
            Event::Device(span) => {
                let row = tables[1].row(span.process, &span.name(), span.start, Some(span.end));
                row.number(span.call())
                    .number(span.appended_by())
                    .text(span.span.work.name())
                    .text(span.kernel().map(|kernel| &*kernel.full));
                row.text(span.place().as_deref());
                row.text(span.device().and_then(|device| device.object.name.as_deref()))
                    .text(span.direction().as_deref());
                row.number(Some(span.span.bytes).filter(|&bytes| bytes > 0))
                    .text(span.suspect)
                    .place(span.source(), span.scope)
                    .number(span.weight());
                row.number(span.allocated_by())
                    .number(span.held_up())
                    .number(span.span.migration().map(|migration| migration.faults));
                row.counters(span.span.counters())
            }
            Event::Range(range) => {
                let row = tables[2].row(range.process, range.name(), range.start, range.ended());
                row.number(u64::from(range.span.tid))
                    .text(range.kind())
                    .text(range.scope.ranges().next())
                    .text(range.span.annotator.name())
            }
            _ => return Ok(()),
        };
        if table.bytes > GROUP { table.flush() } else { Ok(()) }
    })?;
    for (_, process) in timeline.processes() {
        crate::samples::for_each(timeline, process, |sample| {
            let (stack, state) = (&sample.stack, if sample.is_running { "running" } else { "blocked" });
            let row = tables[3].row(process, &stack.function(), sample.start, Some(sample.end));
            row.number(u64::from(sample.tid)).text(sample.thread).text(state);
            row.text(stack.source().and_then(|source| source.file.as_deref()));
            row.number(stack.source().and_then(|source| source.line).map(u64::from));
            row.text(stack.api().map(|(api, _)| api.name()).as_deref()).text(&*serde_json::to_string(&stack.names())?);
            if row.bytes > GROUP { row.flush() } else { Ok(()) }
        })?;
    }
    for mut table in tables {
        if table.bytes > 0 {
            table.flush()?;
        }
        table.writer.close()?;
    }
    Ok(())
}
