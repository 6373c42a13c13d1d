//! Tells the files that these writers made from all others, which are never replaced.

use std::{fs::File, io, io::Read, os::unix::fs::FileExt, path::Path};

/// The first event of a JSON trace starts so.
pub(super) const CHROME: &str = r#"{"ph":"M","ts":0,"pid":0,"tid":0,"name":"urscope","#;
/// A Perfetto trace's first packet: a `trace_config` whose `unique_session_name` is `urscope`.
pub(super) const PERFETTO: &[u8] = b"\x0a\x0d\x8a\x02\x0a\xb2\x01\x07urscope";
/// The name of the schema, with which the footer of a Parquet file starts.
const PARQUET: &[u8] = b"\x07urscope";

fn has(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn is_signed(file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(512).read_to_end(&mut start)?;
    if !start.starts_with(b"PAR1") {
        return Ok(start.starts_with(PERFETTO) || (start.starts_with(b"{") && has(&start, CHROME.as_bytes())));
    }
    let (end, mut len, mut footer) = (file.metadata()?.len().saturating_sub(8), [0; 4], [0; 16]);
    file.read_exact_at(&mut len, end)?;
    file.read_exact_at(&mut footer, end.saturating_sub(u32::from_le_bytes(len).into()))?;
    Ok(has(&footer, PARQUET))
}

/// Whether this is a file that one of the exports wrote.
pub fn is_export(path: &Path) -> bool {
    path.is_file() && File::open(path).and_then(|file| is_signed(&file)).unwrap_or(false)
}
